ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
# The same versions as in helmrunner/tools/pinned.py, which the tests run with.
ARG HELM_VERSION=4.2.0
ARG KUSTOMIZE_VERSION=5.8.1
ARG COSIGN_VERSION=3.0.4
WORKDIR /build
COPY LICENSE README.md constraints.txt pyproject.toml ./
COPY helmrunner helmrunner
RUN python -m venv /opt/helmrunner \
 && /opt/helmrunner/bin/pip install --no-cache-dir --constraint constraints.txt '.[cloud]'
RUN /opt/helmrunner/bin/python -P -m helmrunner.tools.download /build/tools \
      "kubernetes-helm==${HELM_VERSION}" "kustomize==${KUSTOMIZE_VERSION}" \
      "cosign==${COSIGN_VERSION}" \
 && install -m 755 -t /opt/helmrunner/bin tools/bin/helm tools/bin/kustomize tools/bin/cosign
# Nothing is installed or fetched at run time. Of `kubernetes`, the asyncio client is not used.
RUN /opt/helmrunner/bin/pip uninstall --yes py-rattler setuptools pip \
 && rm -rf /opt/helmrunner/lib/python*/site-packages/kubernetes/aio \
 && /opt/helmrunner/bin/python -c 'import kubernetes.client.models'

FROM ${BASE}
# util-linux has setpriv. tini reaps what a killed git leaves behind.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates git openssh-client tini util-linux \
 && rm -rf /var/lib/apt/lists/*
# ssh refuses to run for a user that /etc/passwd lacks.
RUN groupadd --gid 65532 helmrunner \
 && useradd --uid 65532 --gid 65532 --no-log-init --create-home --shell /usr/sbin/nologin helmrunner
# The base image has no bytecode, and a read-only root could never keep any.
RUN python -m compileall -q -x '/(site-packages|idlelib|lib2to3|tests?|tkinter|turtledemo)/' \
      "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
COPY --from=build /opt/helmrunner /opt/helmrunner
ENV PATH=/opt/helmrunner/bin:$PATH \
    HELMRUNNER_TOOLS_DIR=/opt/helmrunner/bin \
    PYTHONUNBUFFERED=1
USER 65532:65532
ENTRYPOINT ["tini", "--", "helmrunner"]
CMD ["run"]
