"""Accounts and what each holds. The forms send to the JSON API, from the browser."""

from fastapi import Response

from stresscast_api.http.auth import Anyone
from stresscast_api.http.parameters import Count, Name
from stresscast_api.pages.context import Visiting, page_router
from stresscast_api.queries import accounts
from stresscast_api.queries.submissions import list_submissions, why_they_stay
from stresscast_api.queries.viewer import Paging
from stresscast_api.service import TheService
from stresscast_domain.references import REFERENCE_ACCOUNT
from stresscast_store.batches import ADMIN_ACCOUNT

router = page_router()

_ACCOUNTS = 100
_SUBMISSIONS = 25


@router.get("/accounts")
def list_accounts(visit: Visiting, viewer: Anyone, offset: Count = 0) -> Response:
    """All accounts, and the form that makes one."""
    if not viewer.caller:
        return visit.show("sign_in", purpose="manage accounts, with an admin's token")
    listed = accounts.list_accounts(viewer, Paging(offset, _ACCOUNTS))
    return visit.show("accounts", accounts=listed, workers_account=REFERENCE_ACCOUNT, size=_ACCOUNTS)


@router.get("/accounts/{name}")
def show_account(visit: Visiting, viewer: Anyone, service: TheService, name: Name, offset: Count = 0) -> Response:
    """An account's tokens and submissions. Its owner also sees its models and quota."""
    if not viewer.caller:
        return visit.show("sign_in", purpose="manage this account")
    account, is_own = accounts.show_account(viewer, name), name == viewer.name
    submissions = list_submissions(viewer, Paging(offset, _SUBMISSIONS), account=name)
    return visit.show(
        "account",
        account=account,
        is_first_admin=name == ADMIN_ACCOUNT,
        own=accounts.show_own_account(viewer, service.settings) if is_own else None,
        tokens=accounts.list_tokens(viewer, name, Paging()).items,
        models=accounts.list_models(viewer, Paging()).items if is_own else [],
        submissions=submissions,
        staying=why_they_stay(viewer, [one.id for one in submissions.items]),
        size=_SUBMISSIONS,
    )
