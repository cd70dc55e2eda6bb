ARG BASE_IMAGE=python:3.13-slim

FROM ${BASE_IMAGE} AS dependencies
RUN python -m venv --without-pip /opt/venv
COPY constraints/runtime.txt /tmp/
# pip compiles the bytecode now. With a read-only root, every start would have to.
RUN pip --python /opt/venv/bin/python install --no-cache-dir --no-deps -r /tmp/runtime.txt

FROM ${BASE_IMAGE} AS application
WORKDIR /source
COPY . .
RUN pip install --no-cache-dir --no-deps --target /opt/application .

FROM ${BASE_IMAGE}
# Two layers, so that a change to the code does not ship the dependencies again.
COPY --from=dependencies /opt/venv /opt/venv
COPY --from=application /opt/application /opt/application
# The official image comes without bytecode for the standard library.
RUN python -c "import compileall, os; compileall.compile_dir(os.path.dirname(os.__file__), quiet=2)"
ENV PYTHONPATH=/opt/application
USER 65532:65532
ENTRYPOINT ["/opt/venv/bin/python", "-m", "foo_operator"]
CMD ["run"]
