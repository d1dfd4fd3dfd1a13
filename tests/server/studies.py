"""A gateway that asks for keys, a run to rate, and simulated raters."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from steerline import Client, Credentials
from tests.server.gateway import Gateway, serving, steerline

QUALITY = {"vendor-good": 4, "vendor-poor": 2, "vendor-same": 2}
PROMPTS = 30


@dataclass
class Lab:
    """Its run `first` compares the variants of `QUALITY`, whose texts have as many words."""

    server: Gateway
    admin: Client
    database: str
    admin_key: str
    clients: ExitStack

    def client(self, key: str | None) -> Client:
        return self.clients.enter_context(Client(self.server.address, Credentials(key)))

    def rater(self, study: str, name: str):
        return self.client(self.admin.studies.invite_rater(study, name, new_key=True).secret).rating


def first_key(database: str) -> str:
    made = steerline(
        "keys", "create", "root", "--role=admin", "--json", STEERLINE_DATABASE=database
    )
    return json.loads(made.stdout)["key"]


@contextmanager
def open_lab(database: str) -> Iterator[Lab]:
    key = first_key(database)
    with ExitStack() as stack:
        server = stack.enter_context(serving("--only=evaluator", STEERLINE_DATABASE=database))
        admin = stack.enter_context(Client(server.address, Credentials(key)))
        admin.evaluator.create_prompt_set("set", [f"Prompt {n}" for n in range(1, PROMPTS + 1)])
        outputs = [
            {"id": n, "variant": name, "text": " " * (name == "vendor-same") + "word " * quality}
            for name, quality in QUALITY.items()
            for n in range(1, PROMPTS + 1)
        ]
        outputs[-1]["text"] = None
        admin.evaluator.import_outputs("set", outputs)
        admin.evaluator.create_run(
            "set", [*QUALITY], "length", name="first", baseline="vendor-poor"
        )
        admin.evaluator.wait_for_run("first")
        yield Lab(server, admin, database, key, stack)


def honest(assignment) -> dict:
    """The answers of a simulated rater who counts words."""
    scores = [len(text.split()) for text in assignment.material.texts]
    if len(scores) == 1:
        return {"fluency": scores[0]}
    a, b = scores
    return {"fluency": scores, "preference": "both" if a == b else "a" if a > b else "b"}


def rate_all(rating, study: str, answer=honest) -> list:
    done = []
    while batch := rating.lease_items(study, 10).assignments:
        done += [rating.submit_rating(study, each, answer(each)) for each in batch]
    return done
