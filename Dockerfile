# UNTESTED: no image has been built from this file.
#
#   docker build -t ingot .
#   docker run --rm --gpus all -v "$PWD:/data" ingot build model.onnx -o model.ingot --precision fp16
#
# Without --gpus it runs on the CPU. NVRTC, cuBLASLt and cuDNN come from NVIDIA's wheels, and the driver from the host.

FROM debian:12 AS build
RUN apt-get update && apt-get install -y --no-install-recommends make ca-certificates
WORKDIR /ingot
COPY . .
RUN make deb CUDA=wheels

FROM debian:12-slim
COPY --from=build /ingot/build/*.deb /tmp/
RUN apt-get update && apt-get install -y --no-install-recommends /tmp/*.deb && rm -rf /tmp/*.deb /var/lib/apt/lists/*
COPY --from=build /ingot/build/wheels/nvidia /opt/nvidia
ENV INGOT_CUDA_LIBRARY_PATH=/opt/nvidia/cu13/lib:/opt/nvidia/cudnn/lib NVIDIA_DRIVER_CAPABILITIES=compute
WORKDIR /data
ENTRYPOINT ["ingot"]
