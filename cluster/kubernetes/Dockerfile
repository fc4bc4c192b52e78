# From the repository's root: docker build -f cluster/kubernetes/Dockerfile -t REGISTRY/featurenet:latest .
FROM python:3.12-slim

COPY pyproject.toml requirements.lock README.md LICENSE /source/
COPY featurenet_dist /source/featurenet_dist
RUN pip install --no-cache-dir --constraint /source/requirements.lock "/source[dashboards,hdf5,s3]" \
    && useradd --create-home --uid 1000 featurenet

USER 1000
WORKDIR /home/featurenet
CMD ["featurenet", "--help"]
