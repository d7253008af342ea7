FROM python:3.13-slim

# cpu or gpu. The gpu extra brings CUDA and cuDNN as wheels, so both share one base image.
ARG EXTRA=cpu

RUN --mount=type=bind,target=/source,rw pip install --no-cache-dir "/source[${EXTRA},aws,registry]"

RUN useradd --create-home feedscore
USER feedscore
ENTRYPOINT ["feedscore"]
CMD ["worker"]
