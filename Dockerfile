FROM python:3.13-slim

WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY probbot probbot
COPY streams streams
RUN pip install --no-cache-dir --constraint constraints.txt . && useradd --create-home probbot

USER probbot
WORKDIR /home/probbot
# Caches the compiled kernels in the image, so that a container does not compile them at start-up.
RUN probbot demo --warm-up

ENTRYPOINT ["probbot"]
CMD ["worker"]
