# code-server with our extension, and the runner's payload, so that one init container brings both.
#
# Build with `make images`, which also fetches conda-forge's code-server into build/code-server.
ARG BASE=python:3.11-slim-bookworm
ARG RUNNER=localhost/debugjob-runner:0.1.0
# The test cluster names a cached build of that stage here, and builds only the last one.
ARG DEPENDENCIES=dependencies

FROM ${BASE} AS packed
COPY ide-image/build_ide.py /build_ide.py
RUN --mount=type=bind,source=build/code-server,target=/conda python /build_ide.py /conda /ide

FROM ${BASE} AS dependencies
COPY --from=packed /ide /opt/debugjob/ide

FROM ${RUNNER} AS runner
FROM ${DEPENDENCIES}
COPY --from=runner /opt/debugjob/payload /opt/debugjob/payload
COPY ide-image/extension /opt/debugjob/ide/code-server/lib/vscode/extensions/debugjob
USER 65532
