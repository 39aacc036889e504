package process

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// startError names the cause of a failed start. The system gives one error
// number for the folder, the executable and its interpreter alike.
func startError(spec Spec, err error) error {
	var refusal *fs.PathError
	if errors.As(err, &refusal) && (refusal.Op == "fork/exec" || refusal.Op == "chdir") {
		err = diagnose(spec, refusal.Err)
	}
	return fmt.Errorf("start %q: %w", spec.Path, err)
}

func diagnose(spec Spec, err error) error {
	if spec.User != "" && errors.Is(err, syscall.EPERM) {
		return fmt.Errorf("no privilege to run as user %q; run the broker as root, or leave the user out", spec.User)
	}
	if spec.Dir != "" {
		switch dir, err := os.Stat(spec.Dir); {
		case errors.Is(err, fs.ErrNotExist):
			return fmt.Errorf("no such folder %q to run in", spec.Dir)
		case err != nil:
			return fmt.Errorf("cannot reach the folder to run in: %w", err)
		case !dir.IsDir():
			return fmt.Errorf("cannot run in %q: it is not a folder", spec.Dir)
		}
	}
	switch file, missing := os.Stat(spec.Path); {
	case errors.Is(missing, fs.ErrNotExist):
		return errors.New("no such executable")
	case missing == nil && file.IsDir():
		return errors.New("it is a folder, not an executable")
	case errors.Is(err, fs.ErrNotExist):
		return errors.New("its interpreter is missing; check its #! line (a Windows line end breaks it), or that it was built for this system")
	case errors.Is(err, syscall.ENOEXEC):
		return errors.New("not an executable format; a script needs a #! line, and a binary must be built for this machine")
	case errors.Is(err, fs.ErrPermission):
		who := "the broker's user"
		if spec.User != "" {
			who = fmt.Sprintf("user %q", spec.User)
		}
		return fmt.Errorf("%w; %s must be allowed to execute it (chmod +x), and to enter its folder and the folder to run in", err, who)
	}
	return err
}
