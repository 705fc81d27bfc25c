FROM python:3.14-slim-bookworm

# Open3D's system libraries; its Arm build also needs libgfortran5. Pillow needs FriBiDi for right-to-left names.
# Debian keeps only the latest version of each, so they cannot be pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        libegl1 libfribidi0 libgfortran5 libgl1 libgomp1 libusb-1.0-0 libx11-6 \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /src
COPY locks/image.txt .
RUN pip install --no-cache-dir --no-deps --requirement image.txt
COPY pyproject.toml README.md ./
COPY partpose partpose

# numba keys its cache by processor, so the kernels are compiled for a family of them. On Arm, pass CPU=generic.
ARG CPU=x86-64-v3
ENV NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES="" NUMBA_CACHE_DIR=/tmp/kernels PARTPOSE_DATA=/data PARTPOSE_LOG_FORMAT=json

RUN pip install --no-cache-dir --no-deps . \
    && partpose compile \
    && mv /tmp/kernels /opt/kernels \
    && chmod -R a+rX /opt/kernels \
    && install --directory --owner=10001 --group=10001 /data

WORKDIR /data
USER 10001:10001
EXPOSE 8000

# numba refuses a cache that it cannot write to, and /tmp is all that is writable in a hardened container.
ENTRYPOINT ["sh", "-c", "cp -R /opt/kernels /tmp/ && exec partpose \"$@\"", "partpose"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
