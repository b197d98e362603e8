# The image for `cachedrill run --workers`. From the top of the repository:
#   docker build -f scripts/Dockerfile -t IMAGE .
# A profile that runs commands needs a base with their programs: --build-arg BASE=IMAGE.
ARG BASE=scratch

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /cachedrill ./cmd/cachedrill

FROM $BASE
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /cachedrill /usr/local/bin/
# In a pod, nothing else can be written to.
ENV HOME=/cachedrill/out TMPDIR=/cachedrill/out
# A number, since Kubernetes cannot tell from a name that it is not root.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/cachedrill"]
