"""A report's profiles and sweeps: a tuple and a dictionary that print briefly, and draw themselves in a notebook."""

from stresscast_domain.wording import listed
from stresscast_evaluator.reports.printing import paragraphs
from stresscast_evaluator.reports.profiles import Profile
from stresscast_evaluator.reports.sweeps import Sweep

_MOST_SHOWN = 12


class ProfileList(tuple[Profile, ...]):
    """Each mechanism's figures lead by lead."""

    def __repr__(self) -> str:
        names = listed(profile.name for profile in self[:_MOST_SHOWN]) + ", …" * (len(self) > _MOST_SHOWN)
        return paragraphs(
            [
                f"{len(self)} profile{'s' * (len(self) > 1)}: {names}",
                f"Curves in base and shift: {listed(self[0].base)}",
                'Their changes are in change. For a table: report.to_frame(by="lead").',
            ]
        )

    def _repr_html_(self) -> str:
        from stresscast_figures.documents import charts_html
        from stresscast_figures.report import profile_chart

        more = f"The first {_MOST_SHOWN} of {len(self)}. Select a sweep or mechanism for others."
        charts = [profile_chart(profile) for profile in self[:_MOST_SHOWN]]
        return charts_html(charts, [], more * (len(self) > _MOST_SHOWN))


class SweepDict(dict[str, Sweep]):
    """Each sweep by name."""

    def __repr__(self) -> str:
        return paragraphs(f"{name}: {sweep.sentence}" for name, sweep in self.items()) or "No sweeps."

    def _repr_html_(self) -> str | None:
        from stresscast_figures.documents import charts_html
        from stresscast_figures.sweeps import breaking_points_chart

        sentences = [(name, sweep.sentence) for name, sweep in self.items()]
        return charts_html([breaking_points_chart({"": self}, 480)], sentences) if self else None
