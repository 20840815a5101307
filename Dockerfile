FROM python:3.13-slim
COPY . /source
RUN pip install --no-cache-dir -c /source/constraints.txt /source \
    && rm -r /source \
    && useradd --create-home --uid 10001 taskloom
USER taskloom
WORKDIR /home/taskloom
EXPOSE 8765
ENTRYPOINT ["taskloom"]
CMD ["serve", "--host", "0.0.0.0"]
