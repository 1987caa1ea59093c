# From the project's root: docker build -f deploy/Dockerfile -t flotilla .
FROM node:26-slim AS build
WORKDIR /source
COPY . .
RUN npm ci && npm prune --omit=dev --ignore-scripts

FROM node:26-slim
WORKDIR /opt/flotilla
COPY --from=build /source/package.json ./
COPY --from=build /source/node_modules node_modules
COPY --from=build /source/bin bin
COPY --from=build /source/dist dist
RUN ln -s /opt/flotilla/bin/flotilla.cjs /usr/local/bin/flotilla && install -d -o 1000 -g 1000 /data

# The listeners are open to the network, so the broker does not start without a secret.
ENV FLOTILLA_DATA=/data
ENV FLOTILLA_LISTEN=0.0.0.0:7400
ENV FLOTILLA_PEER_LISTEN=0.0.0.0:7500
ENV FLOTILLA_SECRET_FILE=/run/secrets/flotilla/secret
USER 1000:1000
VOLUME /data
EXPOSE 7400
ENTRYPOINT ["flotilla"]
CMD ["serve"]
