package main

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/profile/starter"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/profiles/builtin"
)

const (
	defaultProfile = "cachedrill.yaml"
	standardOutput = "-"
)

// initFlags describe the requests that init may send.
type initFlags struct {
	url, ca string
	// drill names the built-in profile to start from, if any.
	drill       string
	headers     []string
	permissions connect.Permissions
}

func newInitCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init [FILE]",
		Short: "Write a starter profile",
		Long: `Write a short, commented profile that only reads, and at a low rate. FILE is cachedrill.yaml
by default, or - for standard output. It is never overwritten.

With --url, a few GETs are sent to that host. The profile gets the route, keys, value and cache header
that they reveal, a session if there is a login form, and a question where a guess is in doubt.
A credential is written as a reference to an environment variable.

With --from, the profile has a drill's load, faults and bounds instead, with places to fill in.`,
		Example: `  cachedrill init
  cachedrill init --url http://localhost:8080/products/42
  cachedrill init --from stampede
  cachedrill init staging.yaml --url https://staging.shop.example/products/42 \
      --header 'Authorization: Bearer ${env:SHOP_TOKEN}' --allow staging.shop.example`,
		Args: arguments(0, 1, "at most one file to write, and an address only after --url"),
	}
	var f initFlags
	cmd.Flags().StringVar(&f.url, "url", "", "learn from the reply at this `URL` of one item that exists")
	cmd.Flags().StringArrayVarP(&f.headers, "header", "H", nil, "with --url, send this header, as `'NAME: VALUE'`; repeat it for each")
	cmd.Flags().StringVar(&f.ca, "ca", "", "with --url, trust the certificates in this PEM `FILE`")
	cmd.Flags().StringSliceVar(&f.permissions.Hosts, "allow", nil, "with --url, allow the request to this `HOST` outside loopback")
	cmd.Flags().StringVar(&f.drill, "from", "", "start from this built-in `DRILL`; see \"cachedrill list\"")
	_ = cmd.RegisterFlagCompletionFunc("from", cobra.FixedCompletions(builtin.Names(), cobra.ShellCompDirectiveNoFileComp)) // defined just above
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if f.url == "" && (cmd.Flags().Changed("url") || f.ca != "" || len(f.headers) > 0) {
			return errors.New("there is no address to ask; add --url with that of one item")
		}
		if _, err := builtin.YAML(f.drill); err != nil && cmd.Flags().Changed("from") {
			return err
		}
		return c.writeStarter(append(args, defaultProfile)[0], f)
	}
	return cmd
}

func (c *console) writeStarter(file string, f initFlags) (err error) {
	name := file
	if file == standardOutput {
		name = defaultProfile
	} else if _, err := os.Lstat(file); err == nil {
		return fmt.Errorf("%s already exists; name another file, or - for standard output", file)
	}
	keyFile := strings.TrimSuffix(name, filepath.Ext(name)) + "-keys.txt"
	draft := starter.Blank()
	if f.url != "" {
		draft, err = c.draftFromReply(f, filepath.Base(keyFile), filepath.Dir(name))
		if err != nil {
			return err
		}
	}
	text, err := f.render(draft)
	if err != nil {
		return err
	}
	if file == standardOutput {
		_, err = c.out.Write(text)
	} else {
		err = createFile(file, text)
	}
	if err != nil {
		return fmt.Errorf("the profile cannot be written: %w; name a new file in a writable folder", err)
	}
	if file != standardOutput {
		fmt.Fprintf(c.err, "Wrote %s.\n", file)
	}
	// Without a list of keys the profile would not load. A list that is there already is the user's.
	if draft.KeyFile != "" && file != standardOutput {
		if err := createFile(keyFile, []byte(draft.ID+"\n")); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	steps := nextSteps(draft, f, name, keyFile)
	if file == standardOutput {
		steps = slices.Insert(steps, 0, "Save the profile, for example as "+name+".")
	}
	fmt.Fprintln(c.err, "Next:\n  "+strings.Join(steps, "\n  "))
	return nil
}

func (f initFlags) render(draft *starter.Draft) ([]byte, error) {
	switch {
	case f.drill == "":
		return draft.Profile()
	case f.url == "":
		return starter.FromDrill(f.drill, nil)
	}
	return starter.FromDrill(f.drill, draft)
}

func createFile(path string, text []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(path) // half a file would stand in the way of the next try
	}
	return err
}

func nextSteps(draft *starter.Draft, f initFlags, file, keyFile string) []string {
	var steps []string
	switch {
	case f.url == "":
		steps = append(steps, "Put in your service's url, path and keys.")
	case draft.KeyFile != "":
		steps = append(steps, fmt.Sprintf("List ids that exist in %s, one a line.", keyFile))
	default:
		steps = append(steps, "Put in how many keys exist: their count and format are guessed from one id.")
	}
	steps = append(steps, draft.Questions...)
	if draft.Login != nil {
		steps = append(steps, fmt.Sprintf("Set %s and %s to an account for the login form.", starter.UserVariable, starter.PasswordVariable))
	}
	if f.url != "" && draft.Hit == "" {
		steps = append(steps, "Fill in hit: the reply did not say whether it was cached.")
	}
	for _, variable := range slices.Sorted(maps.Keys(draft.Secrets)) {
		steps = append(steps, fmt.Sprintf("Set %s to the credential that you typed, which was not saved.", variable))
	}
	if f.drill != "" {
		steps = append(steps, "Fill in what the comments ask for, and scale the rates and bounds to your system.")
	}
	check := command.Line{"cachedrill", "check", file}
	for _, host := range f.permissions.Hosts {
		check = append(check, "--allow", host)
	}
	return append(steps, "Run: "+check.String())
}

func (c *console) draftFromReply(f initFlags, keyFile, folder string) (*starter.Draft, error) {
	draft, err := starter.Survey{Address: f.url, Headers: f.headers, KeyFile: keyFile, CA: f.ca, Secrets: c.secrets, Permit: f.permissions.Check}.Draft()
	if err != nil {
		return nil, err
	}
	if f.ca != "" && !filepath.IsAbs(f.ca) {
		draft.CA, err = relativeTo(folder, f.ca)
	}
	return draft, err
}

// relativeTo rewrites a path so that it starts from folder, as a profile's paths do.
func relativeTo(folder, path string) (string, error) {
	folder, folderErr := filepath.Abs(folder)
	path, pathErr := filepath.Abs(path)
	if relative, err := filepath.Rel(folder, path); err == nil {
		path = relative
	}
	return filepath.ToSlash(path), errors.Join(folderErr, pathErr)
}
