ARG BASE
FROM ${BASE}
COPY packages/ /usr/local/lib/python3.11/dist-packages/
# Importing writes the bytecode, which the server's user may not.
RUN ln -s /usr/bin/python3 /usr/local/bin/python && python -c "import kserve, sklearn.linear_model"
ENV PATH=/usr/local/bin:/usr/bin:/bin
USER 1000
# As in KServe's image. The module itself is in no package, and is not here.
ENTRYPOINT ["python", "-m", "sklearnserver"]
