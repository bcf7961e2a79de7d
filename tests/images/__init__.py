"""Images that are laid out like NVIDIA's, from Debian's packages and the real Triton wheels."""

# The value of the 'image' setting that points `triton:YY.MM` at them.
IMAGE = "servecheck-test/tritonserver:{release}-py3"
RELEASES = ("23.12", "24.10")
# Laid out like Seldon's and KServe's, from their packages: by server, the setting and the release.
PACKAGED = {
    "mlserver": ("servecheck-test/mlserver", "1.7.1"),
    "kserve": ("servecheck-test/kserve", "0.21.0"),
}
