# Stands in for Alpine: Python runs, and glibc's loader is not where other programs look for it.
ARG BASE
FROM ${BASE}
RUN cp /lib64/ld-linux-x86-64.so.2 /lib64/ld-other-x86-64.so.2 \
    && sed -i 's,/lib64/ld-linux,/lib64/ld-other,' "$(readlink -f "$(command -v python3)")" \
    && rm /lib64/ld-linux-x86-64.so.2
