# From the project's root: docker build -f deploy/Dockerfile -t freshrec:0.2.0 .
FROM python:3.11.13-slim-bookworm AS base
ENV PATH=/opt/freshrec/bin:$PATH NUMBA_CACHE_DIR=/tmp/kernels OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

FROM base AS build
# Faust has no wheel for ARM64.
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev
WORKDIR /source
COPY . .
RUN python -m venv /opt/freshrec \
    && /opt/freshrec/bin/pip install --no-cache-dir --constraint constraints.txt . \
    && install -m 755 deploy/entrypoint.sh /opt/freshrec/bin/entrypoint \
    && install -m 755 deploy/serve-with-keys.sh /opt/freshrec/bin/serve-with-keys
RUN entrypoint python -c "from freshrec.settings import EngineSettings; \
from freshrec_workers.engine.warming import warm_up; warm_up(EngineSettings())" \
    && mv /tmp/kernels /opt/freshrec/kernels \
    && chmod -R a+rX /opt/freshrec/kernels

FROM base
RUN groupadd --gid 10001 freshrec && useradd --uid 10001 --gid 10001 --create-home freshrec \
    && install -d -o 10001 -g 10001 /keys
COPY --from=build /opt/freshrec /opt/freshrec
USER 10001:10001
WORKDIR /home/freshrec
# In a container, what can reach this port is decided by its network and by what is published.
ENV FRESHREC_HTTP_HOST=0.0.0.0 FRESHREC_HTTP_PORT=9464
EXPOSE 9464
ENTRYPOINT ["entrypoint", "freshrec"]
CMD ["worker"]
