#!/bin/bash
echo "A test image of servecheck with Triton ${TRITON_SERVER_VERSION}. It is not NVIDIA's."
exec "${@:-bash}"
