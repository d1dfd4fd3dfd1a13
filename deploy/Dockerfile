# From the repository's root:
#   docker build -f deploy/Dockerfile -t steerline:0.1.0 .                         every role, on CPUs
#   docker build -f deploy/Dockerfile -t steerline-triton:0.1.0 --target triton .  Triton, on a GPU

# Any release whose Python is 3.11 or later, so from 25.01 on.
ARG TRITON_IMAGE=nvcr.io/nvidia/tritonserver:25.10-py3

FROM ${TRITON_IMAGE} AS triton
# torch compiles the GPU's kernels at the start, with the C compiler.
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ python3-dev python3-venv \
    && rm -rf /var/lib/apt/lists/*
RUN python3 -m venv /opt/steerline
ENV PATH=/opt/steerline/bin:$PATH
COPY constraints.txt /tmp/
RUN pip install --no-cache-dir --constraint /tmp/constraints.txt torch
RUN --mount=target=/source,rw \
    pip install --no-cache-dir --constraint /tmp/constraints.txt "/source[server,workers]"
COPY deploy/triton /opt/steerline/repository
RUN useradd --uid 10001 --create-home steerline
USER 10001
WORKDIR /home/steerline
ENTRYPOINT ["steerline"]
CMD ["triton", "--repository=/opt/steerline/repository"]

FROM python:3.11-slim AS steerline
COPY constraints.txt /tmp/
RUN pip install --no-cache-dir --constraint /tmp/constraints.txt \
    --index-url https://download.pytorch.org/whl/cpu --no-deps torch
RUN --mount=target=/source,rw \
    pip install --no-cache-dir --constraint /tmp/constraints.txt "/source[all]"
# Models are downloaded into this home folder, so mount a volume on it.
RUN useradd --uid 10001 --create-home steerline
USER 10001
WORKDIR /home/steerline
ENTRYPOINT ["steerline"]
CMD ["serve"]
