# The same files as "make image", for those who build with a container engine:
#   podman build -t localhost/rdma-device-plugin:0.2.0 .
ARG BUILDER=debian:12

FROM ${BUILDER} AS build
WORKDIR /src
COPY deploy/setup deploy/setup
RUN deploy/setup/install build
COPY Makefile LICENSE ./
COPY cmd cmd
COPY pkg pkg
COPY deploy/package deploy/package
RUN make build/rootfs

FROM scratch
COPY --from=build /src/build/rootfs /
ENV PATH=/usr/bin:/bin
ENTRYPOINT ["/entrypoint.sh"]
