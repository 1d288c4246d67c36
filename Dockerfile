FROM python:3.11-slim AS build
# The GPU worker's image is this one with EXTRAS="[foundation]".
ARG EXTRAS=""
# PyPI's torch needs NVIDIA driver 580 and a Turing card or later. For older ones: https://download.pytorch.org/whl/cu126
ARG TORCH_INDEX=""
RUN python -m venv /opt/stresscast
WORKDIR /source
COPY . .
RUN [ -z "$TORCH_INDEX" ] \
    || /opt/stresscast/bin/pip install --no-cache-dir --index-url "$TORCH_INDEX" "$(grep '^torch==' constraints.txt)"
RUN /opt/stresscast/bin/pip install --no-cache-dir --constraint constraints.txt ".${EXTRAS}"

FROM python:3.11-slim
RUN useradd --create-home --uid 10001 stresscast \
    && install --directory --owner stresscast /home/stresscast/weights /home/stresscast/backups
COPY --from=build /opt/stresscast /opt/stresscast
ENV PATH=/opt/stresscast/bin:$PATH HF_HOME=/home/stresscast/weights
# Triton would need a C compiler, which this image lacks.
ENV TORCH_DISABLE_NATIVE_JIT=1
USER 10001
WORKDIR /home/stresscast
# Bundles the charting library now, so that no visitor waits for it.
RUN python -m stresscast_figures.runtime > /dev/null
ENTRYPOINT ["stresscast"]
CMD ["api", "--host", "0.0.0.0"]
