# The compiler is needed only to build the wheel.
FROM python:3.12 AS build
COPY . /src
RUN python -m venv /opt/apportion && /opt/apportion/bin/pip install --no-cache-dir /src

FROM python:3.12-slim
COPY --from=build /opt/apportion /opt/apportion
ENV PATH=/opt/apportion/bin:$PATH
USER 65532:65532
ENTRYPOINT ["apportion"]
CMD ["serve", "--in-cluster", "--state", "memory"]
