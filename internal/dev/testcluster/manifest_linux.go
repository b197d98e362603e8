package testcluster

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// container reads the manifest, and prepares the volumes.
func (p *Pod) container() (container, error) {
	spec, image, trouble := p.manifest.Get("spec.containers.0"), p.namespace.cluster.image, p.namespace.trouble[p.index]
	setting := func(name string) gjson.Result {
		if own := spec.Get("securityContext." + name); own.Exists() {
			return own
		}
		return p.manifest.Get("spec.securityContext." + name)
	}
	entry := programs + "/" + filepath.Base(image.Program)
	c := container{
		Root: filepath.Join(p.dir, "root"), Hostname: cmp.Or(p.manifest.Get("spec.hostname").Str, p.Name), Dir: cmp.Or(spec.Get("workingDir").Str, "/"),
		User: cmp.Or(int(setting("runAsUser").Int()), nobody), Group: cmp.Or(int(setting("runAsGroup").Int()), nobody), VolumeGroup: int(setting("fsGroup").Int()),
		ReadOnly: setting("readOnlyRootFilesystem").Bool(), Ahead: trouble.Ahead,
		Mounts:   []mount{{From: image.Program, To: entry, ReadOnly: true}},
		Resolver: fmt.Sprintf("nameserver %s\nsearch %s.svc.cluster.local svc.cluster.local cluster.local\noptions ndots:5\n", Host, p.namespace.Name),
	}
	// A released binary has no C resolver.
	values := map[string]string{"PATH": programs, "HOSTNAME": c.Hostname, "GODEBUG": "netdns=go"}
	for _, variable := range spec.Get("env").Array() {
		value, err := p.valueOf(variable, values)
		if err != nil {
			return c, err
		}
		values[variable.Get("name").Str] = value
	}
	for name, value := range values {
		c.Env = append(c.Env, name+"="+value)
	}
	if !spec.Get("command").Exists() {
		c.Args = []string{entry}
	}
	for _, word := range append(spec.Get("command").Array(), spec.Get("args").Array()...) {
		c.Args = append(c.Args, expand(word.Str, values))
	}
	c.Args = append(c.Args, trouble.Args...)
	for _, use := range spec.Get("volumeMounts").Array() {
		from, readOnly, err := p.volume(use.Get("name").Str, c.VolumeGroup)
		if err != nil {
			return c, err
		}
		c.Mounts = append(c.Mounts, mount{filepath.Join(from, use.Get("subPath").Str), use.Get("mountPath").Str, readOnly || use.Get("readOnly").Bool()})
	}
	return c, nil
}

var reference = regexp.MustCompile(`\$\$|\$\([^)]+\)`)

func expand(text string, values map[string]string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, known := values[match[2:len(match)-1]]; known {
			return value
		}
		return match
	})
}

func (p *Pod) valueOf(variable gjson.Result, earlier map[string]string) (string, error) {
	source := variable.Get("valueFrom")
	secret, field := source.Get("secretKeyRef"), source.Get("fieldRef.fieldPath").Str
	switch table, key, isEntry := strings.Cut(field, "['"); {
	case !source.Exists():
		return expand(variable.Get("value").Str, earlier), nil
	case secret.Exists():
		entries, err := p.entries("secrets", secret.Get("name").Str)
		value, found := entries[secret.Get("key").Str]
		if err == nil && !found {
			err = fmt.Errorf("the Secret has no key %s", secret.Get("key"))
		}
		return string(value), err
	case field == "status.podIP":
		return p.address.String(), nil
	case field == "spec.nodeName":
		return nodeName, nil
	case isEntry:
		return p.manifest.Get(table).Map()[strings.TrimSuffix(key, "']")].Str, nil
	case field != "":
		return p.manifest.Get(field).Str, nil
	}
	return "", fmt.Errorf("the stand-in for the kubelet cannot supply %s", source.Raw)
}

// entries reads a Secret or a ConfigMap.
func (p *Pod) entries(resource, name string) (map[string][]byte, error) {
	found, err := p.namespace.cluster.call(http.MethodGet, p.namespace.path(resource+"/"+name), nil)
	if err != nil {
		return nil, err
	}
	entries, encoded := map[string][]byte{}, "data"
	if resource == "configmaps" {
		encoded = "binaryData"
		for key, value := range found.Get("data").Map() {
			entries[key] = []byte(value.Str)
		}
	}
	for key, value := range found.Get(encoded).Map() {
		entries[key], err = base64.StdEncoding.DecodeString(value.Str)
		if err != nil {
			return nil, err
		}
	}
	return entries, nil
}

func (p *Pod) volume(name string, group int) (folder string, readOnly bool, err error) {
	volume := p.manifest.Get(fmt.Sprintf("spec.volumes.#(name==%q)", name))
	folder = filepath.Join(p.dir, "volumes", name)
	if err := errors.Join(os.RemoveAll(folder), os.MkdirAll(folder, 0o755)); err != nil {
		return "", false, err
	}
	switch claim := volume.Get("persistentVolumeClaim"); {
	case volume.Get("emptyDir").Exists():
		return folder, false, os.Chmod(folder, 0o777)
	case volume.Get("secret").Exists():
		return folder, true, p.project(folder, "secrets", volume.Get("secret.secretName").Str, volume.Get("secret"), group)
	case volume.Get("configMap").Exists():
		return folder, true, p.project(folder, "configmaps", volume.Get("configMap.name").Str, volume.Get("configMap"), group)
	case claim.Exists():
		_, err := p.namespace.cluster.call(http.MethodGet, p.namespace.path("persistentvolumeclaims/"+claim.Get("claimName").Str), nil)
		return p.namespace.claimFolder(claim.Get("claimName").Str), claim.Get("readOnly").Bool(), err
	}
	return "", false, fmt.Errorf("the stand-in for the kubelet cannot mount %s", volume.Raw)
}

// project lays files out as the kubelet does: each name is a link into ..data.
func (p *Pod) project(folder, resource, name string, source gjson.Result, group int) error {
	entries, err := p.entries(resource, name)
	if err != nil {
		return err
	}
	files := entries
	if items := source.Get("items").Array(); len(items) > 0 {
		files = map[string][]byte{}
		for _, item := range items {
			files[item.Get("path").Str] = entries[item.Get("key").Str]
		}
	}
	mode := fs.FileMode(source.Get("defaultMode").Int())
	if group != 0 {
		mode |= 0o440
	}
	for name, content := range files {
		path := filepath.Join(folder, "..data", name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, mode), os.Chmod(path, mode)); err != nil {
			return err
		}
		if hasOtherUsers() {
			if err := os.Chown(path, 0, group); err != nil {
				return err
			}
		}
		top, _, _ := strings.Cut(name, "/")
		if err := os.Symlink(filepath.Join("..data", top), filepath.Join(folder, top)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}
