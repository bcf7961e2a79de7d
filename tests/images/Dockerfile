ARG BASE
FROM ${BASE}
ARG TAG
ARG VERSION
COPY root/ /
COPY entrypoint.sh /opt/entrypoint.sh
ENV PATH=/opt/tritonserver/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    NVIDIA_TRITON_SERVER_VERSION=${TAG} \
    TRITON_SERVER_VERSION=${VERSION}
WORKDIR /opt/tritonserver
ENTRYPOINT ["/opt/entrypoint.sh"]
