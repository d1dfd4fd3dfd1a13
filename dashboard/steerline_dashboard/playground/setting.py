"""All that one column sends, and the ways to take it elsewhere."""

import shlex
from dataclasses import dataclass

from steerline.requests import Options


@dataclass(frozen=True)
class Setting:
    prompt: str
    model: str
    max_tokens: int
    chat: bool
    methods: tuple[str, ...] = ()
    seed: int | None = None

    def arguments(self) -> tuple[str | None, Options]:
        """Those of `Client.generate`."""
        options = Options(model=self.model, methods=list(self.methods), max_tokens=self.max_tokens)
        if self.seed is not None:
            options["seed"] = self.seed
        if self.chat:
            options["messages"] = [{"role": "user", "content": self.prompt}]
        return None if self.chat else self.prompt, options

    def as_command(self, address: str | None) -> str:
        options = [
            ("--address", address),
            ("--model", self.model),
            *(("--method", spec) for spec in self.methods),
            ("--max-tokens", self.max_tokens),
            ("--seed", self.seed),
        ]
        lines = [f"{name} {shlex.quote(str(v))}" for name, v in options if v is not None]
        # After `--`, a prompt that starts with a dash is no option.
        prompt = f"-- {shlex.quote(self.prompt)}"
        return " \\\n  ".join(["steerline generate", *lines, *["--chat"] * self.chat, prompt])

    def as_python(self, address: str | None) -> str:
        prompt, options = self.arguments()
        given = [] if prompt is None else [repr(prompt)]
        given += [f"{name}={value!r}" for name, value in options.items()]
        target = repr(address or "127.0.0.1:50051")
        return "\n".join(
            [
                "from steerline import Client, Credentials\n",
                *([] if address else ["# Start a gateway first, with `steerline serve`."]),
                f"with Client({target}, Credentials.from_environment()) as client:",
                "    reply = client.generate(",
                *(f"        {argument}," for argument in given),
                "    )",
                "print(reply.outputs[0].text)",
            ]
        )
