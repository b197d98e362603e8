package main

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/shop/stack"
	"github.com/cachedrill/cachedrill/profiles/builtin"
)

func newListCommand(c *console) *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the built-in profiles",
		Example: "  cachedrill list",
		Args:    arguments(0, 0, "no arguments"),
		RunE: func(*cobra.Command, []string) error {
			table := tabwriter.NewWriter(c.out, 0, 0, 2, ' ', 0)
			for _, name := range builtin.Names() {
				text, err := builtin.YAML(name)
				if err != nil {
					return err
				}
				p, err := profile.Parse(name, text, profile.Options{})
				if err != nil {
					return err
				}
				fmt.Fprintf(table, "%s\t%s\n", name, p.Description)
			}
			return table.Flush()
		},
	}
}

func newShowCommand(c *console) *cobra.Command {
	return &cobra.Command{
		Use:               "show NAME",
		Short:             "Print a built-in profile as YAML",
		Example:           "  cachedrill show flash-sale > my-sale.yaml",
		Args:              oneArgument("the name of one built-in profile"),
		ValidArgsFunction: cobra.FixedCompletions(builtin.Names(), cobra.ShellCompDirectiveNoFileComp),
		RunE: func(_ *cobra.Command, args []string) error {
			text, err := builtin.YAML(args[0])
			if err == nil {
				_, err = c.out.Write(text)
			}
			return err
		},
	}
}

func newSchemaCommand(c *console) *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of profiles, for editors",
		Long: `Print the JSON Schema of profiles. An editor with the YAML language server then completes and
checks keys in a profile that begins with this line:

  # yaml-language-server: $schema=cachedrill.schema.json`,
		Example: "  cachedrill schema > cachedrill.schema.json",
		Args:    arguments(0, 0, "no arguments"),
		RunE: func(*cobra.Command, []string) error {
			text, err := profile.Schema()
			if err == nil {
				_, err = c.out.Write(text)
			}
			return err
		},
	}
}

func newShopCommand(c *console) *cobra.Command {
	command := &cobra.Command{
		Use:   "shop [PROFILE]",
		Short: "Serve the reference shop and print the profile keys that reach it",
		Long: `Serve the reference shop until interrupted, and print the profile keys that reach it.
Its settings and products come from PROFILE's shop and keys; the default is flash-sale.
It sends no load: the profile's read rates, and so --scale, only decide what a warm cache holds.`,
		Example: `  cachedrill shop
  cachedrill shop edge-stale
  cachedrill shop --naive --stack local --listen 127.0.0.1:8080
  cachedrill shop --set shop.ttl=30s --set 'shop.defences=[single-flight]'`,
		Args: arguments(0, 1, "at most one profile: a file or a built-in name"),
	}
	var kind stack.Kind
	addStackFlag(command, &kind)
	profile := addProfileFlags(command)
	listen := command.Flags().String("listen", "127.0.0.1:0", "serve on this `ADDRESS`; port 0 is any free one")
	command.RunE = func(_ *cobra.Command, args []string) error {
		p, err := profile.load(c, append(args, "flash-sale")[0])
		if err != nil {
			return err
		}
		if p.Shop == nil {
			return fmt.Errorf("%s has no shop block; name a profile for the reference shop, or none", args[0])
		}
		options := connect.ShopOptions(p)
		options.Listen = *listen
		return c.serveShop(p, kind, options)
	}
	return command
}

func (c *console) serveShop(p *profile.Profile, kind stack.Kind, options stack.Options) error {
	options.Progress = func(line string) { fmt.Fprintln(c.err, line) }
	interrupt := c.catchInterrupts(options.Progress)
	shop, err := stack.Start(interrupt.context, kind, options)
	if err != nil {
		if code := interrupt.exitCode(); code != 0 {
			return code
		}
		return err
	}
	var keys strings.Builder
	keys.WriteString(p.AllShopKeys(shop.URL, shop.EdgeURL).YAML())
	if p.Keys != nil {
		fmt.Fprintf(&keys, "keys: %s\n", p.Keys)
	}
	if kind == stack.Local {
		fmt.Fprintf(&keys, "cache: {url: %q, key: \"product:{${id}}\", disposable: true}\n", shop.CacheURL)
		fmt.Fprintf(&keys, "database:\n  primary: %q\n  replica: %q\n  value: %q\n", shop.PrimaryDSN, shop.ReplicaDSN, stack.PriceQuery)
	}
	fmt.Fprint(c.out, keys.String())
	if kind == stack.Local && !p.UsesEdge() {
		fmt.Fprintln(c.err, "The edge is a model. For nginx, name a profile that reads through it, such as edge-stale.")
	}
	fmt.Fprintf(c.err, "The shop is serving at %s/products/%s. Ctrl-C stops it.\n", shop.URL, p.Catalog().ID(1))
	<-interrupt.context.Done()
	return shop.Close()
}
