ARG BASE_IMAGE=python:3.13-slim
FROM ${BASE_IMAGE}
# specstatus comes in this wheel: pip wheel --no-deps PATH_OF_THE_CLONE
COPY foo_operator-*.whl requirements.txt /tmp/
RUN pip install --no-cache-dir /tmp/foo_operator-*.whl --requirement /tmp/requirements.txt
COPY webapp_operator.py /app/
USER 65532:65532
ENTRYPOINT ["python", "/app/webapp_operator.py"]
