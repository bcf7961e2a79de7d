ARG BASE
FROM ${BASE}
COPY packages/ /usr/local/lib/python3.11/dist-packages/
# Importing writes the bytecode, which the server's user may not.
RUN printf '#!/usr/bin/python3\nfrom mlserver.cli import main\nif __name__ == "__main__": main()\n' > /usr/local/bin/mlserver \
    && chmod +x /usr/local/bin/mlserver \
    && python3 -c "import mlserver.cli, mlserver_sklearn, sklearn.linear_model"
ENV MLSERVER_MODELS_DIR=/mnt/models PATH=/usr/local/bin:/usr/bin:/bin
USER 1000
CMD mlserver start $MLSERVER_MODELS_DIR
