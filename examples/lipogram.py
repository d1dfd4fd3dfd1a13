"""A control from outside the package: text that never uses some letters."""

import torch

from steerline_workers.plugins import Control, Stage, message


class Lipogram(Control):
    stage = Stage.WORD_RULE
    params_type = message(
        "Lipogram",
        """
        option (traits) = {name: "lipogram" kind: METHOD_KIND_CONTROL summary: "Avoids letters."};
        string letters = 1 [
          default = "e",
          (help) = "The letters to avoid.",
          (buf.validate.field).string.pattern = "^[a-z]{1,8}$"
        ];
        """,
    )

    def prepare(self):
        letters, pieces = set(self.params.letters.encode()), self.request.vocabulary.pieces
        tokens = [token for token, piece in enumerate(pieces) if letters & set(piece.lower())]
        self.banned = torch.tensor(tokens, device=self.request.device)

    def adjust(self, rows, scores):
        scores[:, self.banned] = -torch.inf
