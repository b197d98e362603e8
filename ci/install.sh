#!/bin/sh
# Unpacks one release of cachedrill into the folder $1, once its archive has the right checksum.
# It reads CACHEDRILL_VERSION, CACHEDRILL_SOURCE and CACHEDRILL_SHA256; see docs/guides/ci.md.
# Its messages repeat no input: the source may hold a password.
set -eu
fail() {
  echo "cachedrill: $1" >&2
  exit 2
}
version=${CACHEDRILL_VERSION:-} source=${CACHEDRILL_SOURCE:-} wanted=${CACHEDRILL_SHA256:-}
case $version in
  *[!0-9A-Za-z.+-]*) fail "version has a character that no release has; give one such as v1.2.0" ;;
  *[0-9]*) ;;
  *) fail "version must name one release, such as v1.2.0" ;;
esac
case $source in
  '') fail "source is missing; give the URL or the folder that has the release's archives" ;;
  https://*) redirects=https ;;
  http://*)
    redirects=http,https
    [ -n "$wanted" ] || fail "over plain HTTP, SHA256SUMS proves nothing; give sha256 too"
    ;;
  *) [ -d "$source" ] || fail "source is neither an HTTP(S) URL nor a folder on this runner" ;;
esac
case $(uname -sm) in
  'Linux x86_64') platform=linux_amd64 ;;
  'Linux aarch64' | 'Linux arm64') platform=linux_arm64 ;;
  'Darwin x86_64') platform=darwin_amd64 ;;
  'Darwin arm64') platform=darwin_arm64 ;;
  *) fail "there is no release for $(uname -sm); use a Linux or macOS runner" ;;
esac
name=cachedrill_${version}_$platform

mkdir -p "$1"
scratch=$(mktemp -d "$1/download.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
fetch() {
  case $source in
    http://* | https://*)
      curl --fail --silent --show-error --globoff --netrc-optional --location --proto-redir "=$redirects" \
        --retry 3 --connect-timeout 30 --max-time 600 --output "$scratch/$1" "${source%/}/$1"
      ;;
    *) cp -- "$source/$1" "$scratch/$1" ;;
  esac || fail "$1 could not be had from the source; check version and source"
}
fetch "$name.tar.gz"
if [ -z "$wanted" ]; then
  fetch SHA256SUMS
  wanted=$(tr -d '\r*' <"$scratch/SHA256SUMS" | awk -v file="$name.tar.gz" '$2 == file { print $1 }')
  [ -n "$wanted" ] || fail "SHA256SUMS does not list $name.tar.gz"
fi
# macOS has only shasum.
found=$({ sha256sum 2>/dev/null || shasum -a 256; } <"$scratch/$name.tar.gz" | cut -d' ' -f1)
[ -n "$found" ] || fail "the runner has neither sha256sum nor shasum"
printf '%s\n' "$wanted" | grep -iqwF "$found" ||
  fail "$name.tar.gz has the checksum $found, which is not the expected one; nothing was installed"
tar -xzf - -C "$1" --strip-components 1 "$name/cachedrill" "$name/job.sh" <"$scratch/$name.tar.gz" ||
  fail "$name.tar.gz is not an archive of that release"
echo "Installed cachedrill $version ($found)."
