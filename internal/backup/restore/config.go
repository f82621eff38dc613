package restore

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/pg/datadir"
	"github.com/pgcinch/pgcinch/internal/pg/pgconf"
	"github.com/pgcinch/pgcinch/internal/pg/shellcmd"
)

// This file brings the configuration into the destination, so that nothing in it leads to the original's files.

const (
	mainConfig = "postgresql.conf"
	autoConfig = "postgresql.auto.conf"
	// outsideFolder gets the included files that lay neither in the data directory nor beside postgresql.conf.
	outsideFolder = "outside_config"
	maxConfigSize = 16 << 20
)

// configFiles is a backup.Destination that holds the configuration in memory, to be edited.
type configFiles struct {
	files   []*manifest.File
	content map[*manifest.File][]byte
	// places has each file's path in the destination, by its path in the backup.
	places map[string]string
	// homes are the folders whose content the destination gets: that of postgresql.conf, and the data directory.
	homes   []string
	folders []string // to make in the destination
	// sslKey is the place of the server's private key, which it refuses if the group can read it.
	sslKey string
}

func (c *configFiles) Has(backup.Extent, []byte) bool { return false }

func (c *configFiles) Write(e backup.Extent, content []byte) error {
	copy(c.content[e.File][e.Offset():], content)
	return nil
}

// splitConfig returns the backup's files without the configuration, and that.
func (p *Plan) splitConfig() (data []*manifest.File, c *configFiles) {
	c = &configFiles{content: map[*manifest.File][]byte{}, places: map[string]string{}}
	for _, f := range p.files {
		if f.Kind == manifest.MainConfig {
			c.homes = append(c.homes, path.Dir(f.Path))
		}
	}
	if source := p.backup.Root.DataDir; source != "" {
		c.homes = append(c.homes, source)
	}
	usual := map[manifest.Kind]string{manifest.MainConfig: mainConfig, manifest.HBAConfig: "pg_hba.conf", manifest.IdentConfig: "pg_ident.conf"}
	taken := map[string]bool{}
	for _, f := range p.files { // the absolute paths sort first, and were the ones in use
		isConfig := f.Kind.IsOutside() || f.Kind == manifest.Regular && strings.HasSuffix(f.Path, ".conf")
		place := cmp.Or(usual[f.Kind], c.place(f.Path))
		switch {
		case taken[place] && f.Kind != manifest.Folder:
		case isConfig && f.Size <= maxConfigSize:
			c.files, c.content[f], c.places[f.Path], taken[place] = append(c.files, f), make([]byte, f.Size), place, true
			c.needFolder(path.Dir(place))
		case !f.Kind.IsOutside() && !isMade(f.Path) && !p.keptWAL[f.Path]:
			data = append(data, f)
		}
	}
	return data, c
}

// isMade reports whether a restore writes a file itself, whatever the backup has under that name.
func isMade(name string) bool {
	return slices.Contains([]string{
		markerFile, environmentFile, datadir.ControlPath, "backup_label", "backup_manifest", "tablespace_map", "recovery.signal", "standby.signal",
	}, name)
}

func (c *configFiles) needFolder(folder string) {
	for ; folder != "."; folder = path.Dir(folder) {
		c.folders = append(c.folders, folder)
	}
}

// place returns the path in the destination of a file or a folder of the original.
func (c *configFiles) place(original string) string {
	if place, ok := c.places[original]; ok || !path.IsAbs(original) {
		return cmp.Or(place, original)
	}
	for _, home := range c.homes {
		if isInside(original, home) {
			return path.Clean("./" + strings.TrimPrefix(original, home))
		}
	}
	return outsideFolder + original
}

// has reports whether the destination gets a file of the original, or the content of a folder.
func (c *configFiles) has(original string) bool {
	return slices.ContainsFunc(c.homes, func(home string) bool { return isInside(original, home) }) ||
		slices.ContainsFunc(c.files, func(f *manifest.File) bool { return isInside(f.Path, original) })
}

// editConfig returns the files by their paths in the destination, and the settings that they make.
func (p *Plan) editConfig(c *configFiles) (edited map[string][]byte, settings map[string]string) {
	edited, settings = map[string][]byte{}, map[string]string{}
	for _, f := range c.files {
		place, text := c.places[f.Path], []byte{}
		for line := range strings.Lines(string(c.content[f])) {
			if name, value, ok := pgconf.ParseLine(line); ok {
				if strings.HasPrefix(value, `"`) { // as in pg_hba.conf
					value = strings.Split(line, `"`)[1]
				}
				line = p.editLine(c, f, line, name, value)
			}
			text = append(text, line...)
		}
		edited[place] = text
	}
	p.readSettings(edited, mainConfig, settings, 0)
	p.readSettings(edited, autoConfig, settings, 0)
	c.sslKey = c.place(path.Clean(cmp.Or(settings["ssl_key_file"], "server.key")))
	if edited[mainConfig] == nil {
		p.warn("the backup has no postgresql.conf, which lay outside the data directory; the copy gets the defaults")
		edited[mainConfig] = []byte("# The backup had no postgresql.conf.\n")
	}
	if edited["pg_hba.conf"] == nil && settings["hba_file"] == "" {
		p.warn("the backup has no pg_hba.conf; the copy admits only local users, by their names")
		edited["pg_hba.conf"] = []byte("local all all peer\n")
	}
	for _, name := range []string{"ssl_cert_file", "ssl_key_file"} {
		if _, err := os.Stat(settings[name]); settings["ssl"] == "on" && path.IsAbs(settings[name]) && errors.Is(err, fs.ErrNotExist) {
			p.warn("the server will not start without its %s, %s, which no backup holds; put it there, or set ssl = off", name, settings[name])
		}
	}
	return edited, settings
}

// maxIncludeDepth is the server's.
const maxIncludeDepth = 10

// readSettings follows the includes as the server will, so that the last line for a name counts, and no file that is not in use.
func (p *Plan) readSettings(files map[string][]byte, place string, settings map[string]string, depth int) {
	for line := range strings.Lines(string(files[place])) {
		name, value, ok := pgconf.ParseLine(line)
		if !ok || depth > maxIncludeDepth {
			continue
		}
		included := path.Join(path.Dir(place), value)
		if path.IsAbs(value) {
			included = strings.TrimPrefix(path.Clean(value), p.Dir+"/")
		}
		switch name {
		case "include", "include_if_exists":
			p.readSettings(files, included, settings, depth+1)
		case "include_dir":
			for _, file := range slices.Sorted(maps.Keys(files)) {
				if path.Dir(file) == included && path.Ext(file) == ".conf" && !strings.HasPrefix(path.Base(file), ".") {
					p.readSettings(files, file, settings, depth+1)
				}
			}
		default:
			settings[name] = value
		}
	}
}

const editNote = "# before pgcinch restore: "

func (p *Plan) editLine(c *configFiles, f *manifest.File, line, name, value string) string {
	switch name {
	case "data_directory", "external_pid_file", "stats_temp_directory":
		if path.IsAbs(value) || name == "data_directory" {
			return editNote + line
		}
	case "hba_file", "ident_file":
		if place := c.place(path.Clean(value)); place == "pg_hba.conf" || place == "pg_ident.conf" {
			return editNote + line
		}
		return p.redirect(c, line, name, path.Clean(value))
	case "include", "include_if_exists", "include_dir":
		original := value
		if !path.IsAbs(value) {
			original = path.Join(path.Dir(f.Path), value)
			if source := p.backup.Root.DataDir; !f.Kind.IsOutside() && !filepath.IsLocal(original) && source != "" {
				original = path.Join(source, original)
			}
		}
		place := c.place(path.Clean(original))
		if name == "include_dir" && filepath.IsLocal(place) && (!path.IsAbs(original) || c.has(path.Clean(original))) {
			c.needFolder(place) // an empty one is not in the backup, and yet must exist
		}
		if path.IsAbs(value) || path.Join(path.Dir(c.places[f.Path]), value) != place {
			return p.redirect(c, line, name, path.Clean(original))
		}
	}
	return line
}

// redirect points a line to the destination's copy of a file, if it has one.
func (p *Plan) redirect(c *configFiles, line, name, original string) string {
	if !path.IsAbs(original) || !c.has(original) {
		return line
	}
	copied := filepath.Join(p.Dir, c.place(original))
	quoted := shellcmd.QuoteSetting(copied)
	// Only pg_hba.conf and pg_ident.conf take a path with no single quotes, and they know only double ones.
	if at := strings.IndexAny(line, `'"#`); at < 0 || line[at] != '\'' {
		quoted = `"` + strings.ReplaceAll(copied, `"`, `""`) + `"`
	}
	return editNote + strings.TrimRight(line, "\r\n") + "\n" + name + " " + quoted + "\n"
}
