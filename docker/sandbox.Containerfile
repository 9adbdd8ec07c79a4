# An image for `postern run --image` whose PATH holds only the programs that you name.
#
#   podman build -f docker/sandbox.Containerfile -t localhost/agent \
#       --build-arg BASE=docker.io/library/python:3-slim --build-arg PROGRAMS="sh python3" docker
#
# Nothing of BASE is run during the build, so it needs no shell. TOOLS is any image that has one.
ARG BASE=docker.io/library/debian:stable-slim
ARG TOOLS=docker.io/library/busybox:stable

FROM ${BASE} AS base

FROM ${TOOLS} AS links
ARG PROGRAMS="sh cat ls env"
COPY --from=base / /base/
COPY link-programs /link-programs
RUN sh /link-programs /base /links ${PROGRAMS}

FROM base
COPY --from=links /links/ /sandbox/bin/
ENV PATH=/sandbox/bin
USER 65532:65532
ENTRYPOINT []
