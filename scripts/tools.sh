# shellcheck shell=bash
# Source this file, then name the tools that you need:
#
#   . scripts/tools.sh
#   need_tools nginx wrk
#
# What is missing is unpacked into .tools/ (or $CACHEDRILL_TOOLS) and put on PATH.
# Nothing is installed on the system and no service is started, so root is not needed.

# A tool's rows are tried in order, until all of one row's programs are there.
# Columns: tool, source, packages, programs.
tool_table() {
	cat <<-'TABLE'
		valkey         conda   valkey-server               valkey-server valkey-cli
		valkey         debian  valkey-server,valkey-tools  valkey-server valkey-cli
		valkey         debian  redis-server,redis-tools    redis-server redis-cli
		postgresql     conda   postgresql                  postgres initdb pg_basebackup pg_ctl
		postgresql     debian  postgresql                  postgres initdb pg_basebackup pg_ctl
		mariadb        debian  mariadb-server-core,mariadb-client-core mariadbd mariadb-install-db mariadb
		mysql          conda   mysql-server                mysqld
		memcached      debian  memcached                   memcached
		twemproxy      debian  nutcracker                  nutcracker
		haproxy        debian  haproxy                     haproxy
		nginx          conda   nginx                       nginx
		nginx          debian  nginx                       nginx
		prometheus     conda   prometheus                  prometheus
		prometheus     debian  prometheus                  prometheus
		wrk            conda   wrk                         wrk
		wrk            debian  wrk                         wrk
		h2load         debian  nghttp2-client              h2load
		k6             conda   k6                          k6
		vegeta         go      github.com/tsenart/vegeta/v12@v12.13.0 vegeta
		bombardier     go      github.com/codesenberg/bombardier@v1.2.6 bombardier
		valkey-benchmark conda valkey-server               valkey-benchmark
		chromium       debian  chromium,chromium-common,fontconfig-config,fonts-dejavu-core chromium
		toxiproxy      go      github.com/Shopify/toxiproxy/v2/cmd/server@v2.11.0 toxiproxy-server
		etcd           conda   etcd                        etcd
		kubernetes     conda   kubernetes-server           kube-apiserver kube-controller-manager
		kubectl        conda   kubernetes-client           kubectl
		curl           conda   curl                        curl
		curl           debian  curl                        curl
		shellcheck     conda   shellcheck                  shellcheck
		shellcheck     debian  shellcheck                  shellcheck
		actionlint     conda   actionlint                  actionlint
		actionlint     go      github.com/rhysd/actionlint/cmd/actionlint@v1.7.12 actionlint
		golangci-lint  conda   golangci-lint=2.12.2        golangci-lint
		golangci-lint  go      github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2 golangci-lint
	TABLE
}

tools_folder() {
	local checkout folder
	checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
	# PostgreSQL refuses to run as root, and no other user can reach a checkout below /root.
	folder=$checkout
	while [[ $EUID == 0 && -n $folder ]]; do
		if [[ -z $(find "$folder" -maxdepth 0 -perm -o+x) ]]; then
			echo /var/cache/cachedrill-tools
			return
		fi
		folder=${folder%/*}
	done
	echo "$checkout/.tools"
}

TOOLS=${CACHEDRILL_TOOLS:-$(tools_folder)}
[[ $TOOLS == /* ]] || TOOLS=$PWD/$TOOLS
# Debian keeps nginx and PostgreSQL off a user's PATH.
PATH=$TOOLS/bin:$PATH:/usr/sbin
while read -r tools_postgres; do
	PATH=$PATH:$tools_postgres
done < <(compgen -G '/usr/lib/postgresql/*/bin' | sort -rV)
export PATH

have_programs() {
	local program
	for program; do
		command -v "$program" >/dev/null || return 1
		# Version 1 cannot read the configuration, and has no such command.
		[[ $program != golangci-lint ]] || golangci-lint help formatters 2>/dev/null | grep 'default formatters' >/dev/null || return 1
		# MariaDB installs a mysqld too.
		[[ $program != mysqld || $(mysqld --no-defaults --version) != *MariaDB* ]] || return 1
	done
}

fetch_conda() {
	local package=$1 prefix=$TOOLS/conda/${1%%=*} program
	shift
	command -v micromamba >/dev/null || return 1
	# Each package gets a prefix of its own, so that their dependencies cannot conflict.
	micromamba create --yes --root-prefix "$TOOLS/mamba" --prefix "$prefix" --override-channels --channel conda-forge "$package" || return 1
	for program; do
		# bin/nginx is a script that loses its way when called through a link.
		if [[ -x $prefix/sbin/$program ]]; then
			ln -sf "$prefix/sbin/$program" "$TOOLS/bin/"
		else
			[[ -x $prefix/bin/$program ]] && ln -sf "$prefix/bin/$program" "$TOOLS/bin/" || return 1
		fi
	done
}

fetch_debian() {
	local state=$TOOLS/apt root=$TOOLS/debian/${1%%,*} packages archive program found libraries base fonts=
	IFS=, read -ra packages <<<"$1"
	shift
	command -v apt-get >/dev/null || return 1
	local apt=(apt-get -o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state/cache" -o Dir::Cache::pkgcache=pkgcache.bin -o Debug::NoLocking=true -o "APT::Sandbox::User=$(id -un)")
	local download=("${apt[@]}" install --yes --download-only --reinstall --no-install-recommends "${packages[@]}")
	rm -rf "$state/cache/archives"
	mkdir -p "$state/lists/partial" "$state/cache/archives/partial" "$root"
	# Reading the lists takes longer than most downloads, so those of an earlier fetch are tried first.
	if ! compgen -G "$state/lists/*Packages*" || ! "${download[@]}"; then
		"${apt[@]}" -o Acquire::Languages=none update
		"${download[@]}" || return 1
	fi
	for archive in "$state"/cache/archives/*.deb; do
		dpkg-deb --extract "$archive" "$root" || return 1
	done
	libraries=$(compgen -G "$root/usr/lib/*-linux-*" | paste -sd:):$(compgen -G "$root/lib/*-linux-*" | paste -sd:):$root/usr/lib
	# libpulse looks for its other half by an absolute path.
	libraries+=:$(compgen -G "$root/usr/lib/*-linux-*/pulseaudio" | paste -sd:)
	libraries=$(tr -s : <<<"$libraries")
	libraries=${libraries%:}
	# A browser needs a font, and the system may have none.
	[[ ! -d $root/etc/fonts ]] || printf -v fonts 'FONTCONFIG_PATH=%q XDG_DATA_HOME=%q ' "$root/etc/fonts" "$root/usr/share"
	for program; do
		# A dependency that the system has already, such as PostgreSQL's client, is not unpacked.
		# bin/chromium is a script that looks for the browser on the system.
		for found in {"$root",}/usr/{lib/postgresql/*/bin,lib/chromium,bin,sbin}/"$program" ""; do
			[[ ! -x $found ]] || break
		done
		[[ -n $found ]] || return 1
		# MariaDB looks for its messages and its first tables below /usr. The option goes last, since --no-defaults must come first.
		base=
		[[ $program != mariadbd && $program != mariadb-install-db ]] || printf -v base ' --basedir=%q' "${found%/*bin/*}"
		rm -f "$TOOLS/bin/$program"
		printf '#!/bin/bash\n%sLD_LIBRARY_PATH=%q exec %q "$@"%s\n' "$fonts" "${libraries#:}" "$found" "$base" >"$TOOLS/bin/$program"
		chmod +x "$TOOLS/bin/$program"
	done
}

fetch_go() {
	local built=${1%@*}
	built=${built##*/}
	GOBIN=$TOOLS/bin go install "$1" || return 1
	# Go names a program after its folder.
	[[ -x $TOOLS/bin/$2 ]] || mv "$TOOLS/bin/$built" "$TOOLS/bin/$2"
}

need_tool() {
	local wanted=$1 log=$TOOLS/$1.log tool source package programs
	while read -r tool source package programs; do
		[[ $tool == "$wanted" ]] || continue
		read -ra programs <<<"$programs"
		have_programs "${programs[@]}" && return
		echo "looking for $package ($source)" >&2
		(umask 022 && mkdir -p "$TOOLS/bin" && "fetch_$source" "$package" "${programs[@]}" >>"$log" 2>&1 </dev/null) || continue
		hash -r
		have_programs "${programs[@]}" && return
	done < <(tool_table)
	[[ ! -s $log ]] || tail -n 20 "$log" >&2
	echo "could not get $wanted; install it, or put micromamba on PATH, and try again" >&2
	return 1
}

need_tools() {
	local tool
	for tool; do
		need_tool "$tool" || return 1
	done
}
