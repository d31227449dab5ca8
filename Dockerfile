# Any image with Python 3.15 and its venv module will do as the base.
ARG BASE=docker.io/library/python:3.15-slim-bookworm

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
# Behind a proxy with its own certificate authority, mount its bundle and name it here.
ARG PIP_CERT=""
# More packages, such as "distributed" for a Dask cluster.
ARG EXTRA_PACKAGES=""
WORKDIR /source
# The dependencies come first, so that a change to the source does not fetch them again. pip stays in this stage.
COPY pyproject.toml constraints.txt ./
RUN python3 -m venv --without-pip /opt/widemargin \
    && python3 -m venv /opt/pip \
    && python3 -c 'import sys, tomllib; project = tomllib.load(sys.stdin.buffer)["project"]; \
        extras = project["optional-dependencies"]; \
        print(*project["dependencies"], *extras["grpc"], *extras["storage"], sep="\n")' \
        < pyproject.toml > requirements.txt \
    && /opt/pip/bin/pip --python /opt/widemargin install --no-compile \
        --constraint constraints.txt --requirement requirements.txt ${EXTRA_PACKAGES}
COPY . .
ENV PATH=/opt/widemargin/bin:$PATH
# The default is every target of this architecture. List fewer for a quicker build.
ARG CPU_TARGETS=""
# The wheel is the one that `make wheel` builds.
RUN /opt/pip/bin/pip --python /opt/widemargin install --no-compile --no-deps --editable . \
    && python -m widemargin_service.image.bake ${CPU_TARGETS} \
    && /opt/pip/bin/pip wheel --no-deps --wheel-dir dist . \
    && /opt/pip/bin/pip --python /opt/widemargin install --no-compile --no-deps --force-reinstall dist/*.whl
# Bytecode that is not checked against its source's date stays valid however a registry stores the layer.
RUN python -m compileall -q -f -j 0 --invalidation-mode unchecked-hash /opt/widemargin/lib \
    && python -c 'from widemargin_service.cli.demo import iris_table; print(iris_table(), end="")' \
        > /opt/widemargin/iris.csv

FROM ${BASE}
LABEL org.opencontainers.image.title="widemargin" \
      org.opencontainers.image.description="Fast, exact support vector machines, and a server for them" \
      org.opencontainers.image.licenses="MIT"
# The official Python images come without the standard library's bytecode.
RUN python3 -m compileall -q -j 0 -f -x '/(tests?|site-packages)/' --invalidation-mode unchecked-hash \
        "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
    && install -d -o 65532 -g 65532 /models
COPY --from=build /opt/widemargin /opt/widemargin
ENV PATH=/opt/widemargin/bin:$PATH \
    HOME=/tmp \
    WIDEMARGIN_HOST=0.0.0.0 \
    WIDEMARGIN_HTTP_PORT=8080
USER 65532:65532
WORKDIR /tmp
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["python", "-m", "widemargin_service.image.health"]
ENTRYPOINT ["widemargin"]
CMD ["serve", "/models"]
