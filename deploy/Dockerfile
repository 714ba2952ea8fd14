# Chital with its web UI, and all that its sandboxes need. From the project's root:
#
#   docker build -t chital -f deploy/Dockerfile .
#
# The one image serves as server, as worker, and as the pods of `sandbox.backend: kubernetes`. See docs/deployment.md.

# All three must be of the same Debian release.
ARG NODE_IMAGE=node:22-bookworm-slim
ARG RUST_IMAGE=rust:1.95-bookworm
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${NODE_IMAGE} AS node

FROM ${RUST_IMAGE} AS build
COPY --from=node /usr/local /opt/node
ENV PATH=/opt/node/bin:$PATH CHITAL_UI=required
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package chital && mv target/release/chital /chital && rm -rf target

FROM ${BASE_IMAGE}
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        bubblewrap ca-certificates curl file fonts-dejavu-core git jq poppler-data poppler-utils procps \
        python3 python3-pip python3-venv sqlite3 tini unzip zip \
        chromium fontconfig fonts-crosextra-carlito fonts-liberation fonts-noto-cjk libarchive-tools libtiff-tools \
        libreoffice-calc libreoffice-impress libreoffice-math libreoffice-writer tesseract-ocr tesseract-ocr-chi-sim \
    && rm -rf /var/lib/apt/lists/*
# Such as `npm`, for MCP servers that start with npx.
ARG PACKAGES=
RUN if [ -n "$PACKAGES" ]; then \
        apt-get update && apt-get install -y --no-install-recommends $PACKAGES && rm -rf /var/lib/apt/lists/*; \
    fi
# The list in this place tells Chital that the skills' libraries are installed, so no home needs `chital setup`.
COPY skills/requirements.txt /usr/local/share/chital/
RUN chmod 644 /usr/local/share/chital/requirements.txt \
    && pip install --no-cache-dir --break-system-packages --only-binary :all: -r /usr/local/share/chital/requirements.txt
RUN useradd --uid 10001 --user-group --create-home chital && install -d -o chital -g chital -m 700 /var/lib/chital
COPY --from=build /chital /usr/local/bin/chital

USER 10001:10001
ENV CHITAL_HOME=/var/lib/chital
WORKDIR /home/chital
EXPOSE 2026
ENTRYPOINT ["tini", "--", "chital"]
CMD ["serve", "--host", "0.0.0.0"]
