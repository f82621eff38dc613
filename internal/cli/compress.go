package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/wal/transcode"
	"github.com/pgcinch/pgcinch/walcodec"
)

func newCompress(disk *durable.Disk) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compress [FILE...]",
		Short: "Compress files, or standard input",
		Long: `Compress each FILE to FILE.cinch, and keep FILE.
With no FILE, or for -, compress standard input to standard output.`,
		Example: "  pgcinch compress 000000010000000000000007\n  pgcinch compress --level max < segment > segment.cinch",
	}
	f := onFiles(cmd, disk, transcode.Compress)
	f.codec.addLevel(cmd.Flags())
	cmd.Flags().Var(countValue{&f.layout, int(archive.FlatLayout), int(archive.NewestLayout)}, "layout",
		"write what an archive of layout `N` holds; 1 for the first release to read")
	return cmd
}

func newDecompress(disk *durable.Disk) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "decompress [FILE...]",
		Short: "Decompress files, or standard input",
		Long: `Decompress each NAME.cinch to NAME, and keep NAME.cinch.
With no FILE, or for -, decompress standard input to standard output.`,
		Example: "  pgcinch decompress 000000010000000000000007.cinch\n  pgcinch decompress -o segment /wal/000000010000000000000007.cinch",
	}
	onFiles(cmd, disk, transcode.Decompress)
	return cmd
}

// fileFlags are the flags that compress and decompress share.
type fileFlags struct {
	codec                                *codecFlags
	layout                               int
	output                               string
	toStdout, force, keep, remove, quiet bool
}

// onFiles makes cmd convert its arguments in the given direction.
func onFiles(cmd *cobra.Command, disk *durable.Disk, direction transcode.Direction) *fileFlags {
	flags := cmd.Flags()
	f := &fileFlags{codec: newCodecFlags(flags), layout: int(archive.NewestLayout)}
	flags.StringVarP(&f.output, "output", "o", "", "write to `OUT`")
	flags.BoolVarP(&f.toStdout, "stdout", "c", false, "write to standard output")
	flags.BoolVarP(&f.force, "force", "f", false, "replace existing files; allow binary data on a terminal")
	flags.BoolVarP(&f.keep, "keep", "k", false, "keep the input, as is done unless --rm is given; overrides --rm")
	flags.BoolVar(&f.remove, "rm", false, "remove the input once the output is checked and on disk")
	flags.BoolVarP(&f.quiet, "quiet", "q", false, "show no progress bar")

	cmd.RunE = func(cmd *cobra.Command, inputs []string) error {
		if len(inputs) == 0 {
			inputs = []string{transcode.Stdio}
		}
		if err := f.check(direction, inputs); err != nil {
			return usageError(cmd, err)
		}
		return runEach(f.job(disk, direction), inputs)
	}
	return f
}

func (f *fileFlags) check(direction transcode.Direction, inputs []string) error {
	switch {
	case f.toStdout && f.output != "":
		return errors.New("-c and -o both name the output")
	case len(inputs) > 1 && f.output != "" && f.output != transcode.Stdio:
		return errors.New("-o takes one input; use -c to join several")
	case direction == transcode.Decompress && !f.force && slices.Contains(inputs, transcode.Stdio) && isTerminal(os.Stdin):
		return errTerminalInput
	}
	return nil
}

func (f *fileFlags) job(disk *durable.Disk, direction transcode.Direction) *transcode.Job {
	kinds := walcodec.WithFrameKinds(archive.Layout(f.layout).FrameKinds()...)
	job := &transcode.Job{
		Direction: direction, Codec: append(f.codec.options(), kinds), Output: f.output, Force: f.force, RemoveInput: f.remove && !f.keep,
		Disk: disk, Stdin: os.Stdin, Stdout: os.Stdout, Watch: progressBar(f.quiet),
		Guard: func(dst *os.File) (io.Writer, error) {
			switch {
			case f.force || !isTerminal(dst):
				return dst, nil
			case direction == transcode.Compress:
				return nil, errBinaryOutput
			}
			return textOnly{dst}, nil
		},
	}
	if f.toStdout {
		job.Output = transcode.Stdio
	}
	return job
}

// runEach goes on after a failed input, as gzip does.
func runEach(job *transcode.Job, inputs []string) (result error) {
	for _, input := range inputs {
		err := job.Run(input)
		if errors.Is(err, syscall.EPIPE) {
			return errReported // the reader has seen enough
		}
		if err != nil {
			printError(aboutInput(input, err))
			result = errReported
		}
	}
	return result
}

// aboutInput names the input once.
func aboutInput(input string, err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Path == input && failure.Error() == err.Error() {
		err = failure.Err
	}
	return fmt.Errorf("%s: %w", displayName(input), err)
}

func displayName(input string) string {
	if input == transcode.Stdio {
		return "standard input"
	}
	return input
}
