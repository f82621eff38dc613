package cli

import (
	"errors"
	"fmt"
	"slices"
)

// advice is the next step after a kind of failure. The packages below state the cause,
// and leave the step to us when it names a flag.
type advice struct {
	cause error
	step  string
}

// allAdvice joins the tables of the commands' files.
func allAdvice() []advice {
	return slices.Concat(
		storageAdvice(),
		toolAdvice(),
		receiveAdvice(),
		expireAdvice(), // before the advice for any other gap
		archiveAdvice(),
		copyAdvice(),
		backupAdvice(),
		restoreAdvice(),
		drillAdvice(),
		extractAdvice(),
	)
}

// advised adds the next step to err, if one is known.
func advised(err error) error {
	for _, a := range allAdvice() {
		if errors.Is(err, a.cause) {
			return fmt.Errorf("%w; %s", err, a.step)
		}
	}
	return err
}
