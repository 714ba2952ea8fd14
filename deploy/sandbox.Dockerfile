# The image for `sandbox.backend: docker`. From the project's root:
#
#   docker build -t chital-sandbox -f deploy/sandbox.Dockerfile .
#
# On Linux, Chital mounts its own binary into the container. For macOS, or Kubernetes, the image has to bring one of the same version:
#
#   docker build -t chital-sandbox -f deploy/sandbox.Dockerfile --build-arg SUPERVISOR=built .

ARG SUPERVISOR=mounted
ARG BASE_IMAGE=debian:bookworm-slim
ARG RUST_IMAGE=rust:1.95-bookworm

FROM ${BASE_IMAGE} AS mounted
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        bash ca-certificates curl file git jq nodejs npm poppler-data poppler-utils procps sqlite3 unzip zip \
        fonts-dejavu-core fonts-noto-cjk python3 python3-pip python3-venv \
        chromium fontconfig fonts-crosextra-carlito fonts-liberation libarchive-tools libtiff-tools \
        libreoffice-calc libreoffice-impress libreoffice-math libreoffice-writer tesseract-ocr tesseract-ocr-chi-sim \
    && rm -rf /var/lib/apt/lists/*
# The list in this place tells Chital that the skills' libraries are installed.
COPY skills/requirements.txt /usr/local/share/chital/
RUN chmod 644 /usr/local/share/chital/requirements.txt \
    && pip install --no-cache-dir --break-system-packages -r /usr/local/share/chital/requirements.txt \
        beautifulsoup4 lxml numpy reportlab requests scipy xlrd

FROM ${RUST_IMAGE} AS build
COPY . /source
RUN cargo install --locked --path /source/crates/chital --root /usr/local

FROM mounted AS built
COPY --from=build /usr/local/bin/chital /usr/local/bin/chital

FROM ${SUPERVISOR}
USER 60900:60900
