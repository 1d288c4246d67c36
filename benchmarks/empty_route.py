"""The floor for any HTTP answer: the same server stack with a route that reads its body and does nothing."""

from fastapi import FastAPI, Request

app = FastAPI()


@app.api_route("/", methods=["GET", "POST"], status_code=204)
async def empty(request: Request) -> None:
    await request.body()
