# The gateway with its libraries, and no shell or other program. `make image` builds it, from the
# folder that gateway-root fills, and pulls nothing.
FROM scratch
COPY root/ /
COPY --chown=65532:65532 owned/ /var/lib/
COPY --chown=65532:65532 owned/ /run/
# A folder within the volume, since postern must own it and Kubernetes gives volumes to root.
ENV PATH=/usr/bin POSTERN_STATE=/var/lib/postern/state
USER 65532:65532
ENTRYPOINT ["/usr/bin/postern"]
CMD ["serve", "-c", "/etc/postern/gateway.yaml"]
