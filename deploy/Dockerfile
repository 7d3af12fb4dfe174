# From the project's root: docker build --file deploy/Dockerfile --target cpu --tag clipgist:cpu .
#
#   cpu    no CUDA
#   gpu    PyTorch with CUDA
#   vllm   that and vLLM, for Llava's keywords

FROM mambaorg/micromamba:2.9.0 AS micromamba

FROM debian:12.13-slim AS system
# KubeRay's probes call wget. A login shell would drop PATH, but for the profile.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates wget \
    && rm -r /var/lib/apt/lists/* \
    && echo 'PATH=/opt/env/bin:$PATH' > /etc/profile.d/clipgist.sh
ENV PATH=/opt/env/bin:$PATH


# The dependencies are a layer of their own, which a change of the source leaves alone.
FROM system AS python
ENV MAMBA_ROOT_PREFIX=/opt/mamba PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore
WORKDIR /project
COPY --from=micromamba /bin/micromamba /usr/local/bin/micromamba
COPY deploy/pins deploy/pins
RUN micromamba create --yes --prefix /opt/env --channel conda-forge --file deploy/pins/python.conda.txt
COPY deploy/install-dependencies.sh deploy/
COPY pyproject.toml constraints.txt ./

FROM python AS cpu-dependencies
RUN micromamba install --yes --prefix /opt/env --channel conda-forge --file deploy/pins/cpu.conda.txt \
    && deploy/install-dependencies.sh . deploy/pins/cpu.pip.txt

FROM python AS gpu-dependencies
RUN deploy/install-dependencies.sh .

FROM python AS vllm-dependencies
RUN deploy/install-dependencies.sh '.[vllm]' deploy/pins/vllm.pip.txt

FROM python AS package
COPY README.md ./
COPY src src
RUN pip install --no-deps --root /package .
COPY jobs /package/app/jobs
COPY deploy/*.py /package/app/deploy/
# Whatever the builder's umask was, the image's user must be able to read these.
RUN chmod --recursive a+rX /package


FROM system AS runtime
# Without that file, Ray's head asks the clouds' metadata addresses where it is.
RUN useradd --uid 10001 --create-home clipgist \
    && echo '{}' > /home/clipgist/ray_bootstrap_config.yaml \
    && install --directory --owner clipgist --group clipgist /data
ENV HOME=/home/clipgist PYTHONUNBUFFERED=1 RAY_USAGE_STATS_ENABLED=0 HF_HUB_DISABLE_TELEMETRY=1
WORKDIR /app
CMD ["clipgist", "--help"]

FROM runtime AS cuda-runtime
# CUDA itself comes with PyTorch. Some clouds mount the driver in this folder.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility LD_LIBRARY_PATH=/usr/local/nvidia/lib64
# Triton compiles its launchers as it runs.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ \
    && rm -r /var/lib/apt/lists/*

# WEIGHTS names what is baked in, as deploy/bake.py lists. Anything else is downloaded when it is needed.
FROM cuda-runtime AS vllm
COPY --from=vllm-dependencies /opt/env /opt/env
COPY --from=package /package /
USER 10001:10001
ARG WEIGHTS="gist embed"
RUN python deploy/bake.py $WEIGHTS

FROM cuda-runtime AS gpu
COPY --from=gpu-dependencies /opt/env /opt/env
COPY --from=package /package /
USER 10001:10001
ARG WEIGHTS="gist embed"
RUN python deploy/bake.py $WEIGHTS

FROM runtime AS cpu
COPY --from=cpu-dependencies /opt/env /opt/env
COPY --from=package /package /
USER 10001:10001
ARG WEIGHTS="gist embed"
RUN python deploy/bake.py $WEIGHTS
