FROM python:3.13-slim
COPY . /source
RUN pip install --no-cache-dir -c /source/constraints.txt /source \
    && rm -r /source \
    && useradd --create-home --uid 1000 taskloom \
    && chmod 1777 /home/taskloom
# Compose may run this as any user id, which then has no entry in /etc/passwd to give it a name or a home.
ENV HOME=/home/taskloom USER=taskloom
USER taskloom
WORKDIR /home/taskloom
EXPOSE 8765
ENTRYPOINT ["taskloom"]
CMD ["serve", "--host", "0.0.0.0"]
