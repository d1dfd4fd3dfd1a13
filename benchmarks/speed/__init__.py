"""Steerline's speed through gRPC, beside its peers, against the project's targets.

Each system runs alone, in its own process, warmed up, with the same threads and the same requests.
A request's output length is fixed, and a run fails unless every request got just that many tokens.
Speed is the requested tokens over the time from the first request to the last reply, so it includes
reading the prompts, and Steerline's figure includes the ramp-up and the tail of its clients.

The peers take static batches, and get more help than a real server could give them: they see the
whole list of requests in advance, and sort it by length to form batches with little padding. Only
requested tokens count. A peer's time to first token starts with its batch, so it leaves out the
wait for earlier batches. Peak memory is what a system holds during a row, which includes what it
kept from the rows before.
"""
