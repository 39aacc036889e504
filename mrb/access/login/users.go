package login

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/crypto/bcrypt"
)

const (
	longestPassword = 72 // bcrypt ignores the rest
	newHashCost     = 10
	highestCost     = 17 // htpasswd's; one check takes seconds
	byteOrderMark   = "\ufeff"
)

var bcryptHash = regexp.MustCompile(`^\$2[aby]\$\d\d\$[./A-Za-z0-9]{53}$`)

type user struct {
	name, hash string
	line       int
}

func (u user) matches(password string) bool {
	return bcrypt.CompareHashAndPassword([]byte(u.hash), []byte(password)) == nil && checkPassword(password) == nil
}

// users is the users file.
type users struct {
	all   []user
	byKey map[string]user
}

// readUsers reports every faulty line by its number. It never quotes one, which may
// hold a hash or a password.
func readUsers(path string) (*users, error) {
	us := &users{byKey: map[string]user{}}
	if path == "" {
		return us, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read UsersFile, which 'mrb passwd' makes: %w", err)
	}
	var faults []error
	for i, line := range strings.Split(string(text), "\n") {
		if name, hash, ok := splitLine(line); ok {
			if err := us.add(user{name, hash, i + 1}); err != nil {
				faults = append(faults, fmt.Errorf("%s: line %d: %w", path, i+1, err))
			}
		}
	}
	return us, errors.Join(faults...)
}

// splitLine reports false for a blank line or a comment. As for Apache, a third field is a comment too.
func splitLine(line string) (name, hash string, ok bool) {
	line = strings.TrimSpace(strings.TrimPrefix(line, byteOrderMark))
	name, hash, _ = strings.Cut(line, ":")
	hash, _, _ = strings.Cut(hash, ":")
	return strings.TrimSpace(name), strings.TrimSpace(hash), line != "" && line[0] != '#'
}

func (us *users) add(u user) error {
	if err := CheckName(u.name); err != nil {
		return err
	}
	cost, err := bcrypt.Cost([]byte(u.hash))
	if err != nil || !bcryptHash.MatchString(u.hash) {
		return errors.New("this is not a name, a colon and a bcrypt hash; set the password with 'mrb passwd' or 'htpasswd -B'")
	}
	if cost > highestCost {
		return fmt.Errorf("a bcrypt cost above %d takes too long to check; set the password with 'mrb passwd'", highestCost)
	}
	key := keyOf(u.name)
	if first, ok := us.byKey[key]; ok {
		return fmt.Errorf("line %d has the same name; remove one of them", first.line)
	}
	us.all, us.byKey[key] = append(us.all, u), u
	return nil
}

// CheckName returns an error unless the users file can hold the name.
func CheckName(name string) error {
	switch key := keyOf(name); {
	case key == "" || strings.Contains(name, ":") || name[0] == '#' || name != strings.TrimSpace(name):
		return fmt.Errorf("a name is 1 to %d bytes of visible UTF-8 text, with no colon, no # first and no space at either end", longestName)
	case isBrokers(key):
		return fmt.Errorf("the name %s is the broker's own, and its password is in mgrb.ini; choose another", key)
	}
	return nil
}

func checkPassword(password string) error {
	switch {
	case password == "":
		return errors.New("the password is empty")
	case len(password) > longestPassword:
		return fmt.Errorf("bcrypt reads only %d bytes of a password; choose a shorter one", longestPassword)
	case strings.Contains(password, "\x00"):
		return errors.New("bcrypt ends a password at a NUL byte; choose one without")
	}
	return nil
}

// SetUser returns the text of a users file in which name has this password, and whether
// the name was there before. Other lines stay as they are.
func SetUser(text, name, password string) (edited string, found bool, err error) {
	if err := errors.Join(CheckName(name), checkPassword(password)); err != nil {
		return "", false, err
	}
	hash, err := bcrypt.GenerateFromPassword([]byte(password), newHashCost)
	if err != nil {
		return "", false, err
	}
	newHash := "$2y$" + string(hash[len("$2a$"):]) // the same algorithm, as htpasswd marks it
	newline := "\n"
	if strings.Contains(text, "\r\n") {
		newline = "\r\n"
	}
	edited, found = replaceUser(text, name, func(line string) string {
		fields := strings.Split(strings.TrimSpace(line), ":")
		return strings.Join(slices.Replace(fields, 1, min(2, len(fields)), newHash), ":") + newline
	})
	if found {
		return edited, true, nil
	}
	if strings.TrimPrefix(text, byteOrderMark) != "" && !strings.HasSuffix(text, "\n") {
		text += newline
	}
	return text + name + ":" + newHash + newline, false, nil
}

// DeleteUser returns the text of a users file without name, and whether it was there.
func DeleteUser(text, name string) (edited string, found bool) {
	return replaceUser(text, name, func(string) string { return "" })
}

// replaceUser replaces the name's first line, and drops any others that it has.
func replaceUser(text, name string, replace func(line string) string) (edited string, found bool) {
	var out strings.Builder
	key := keyOf(name)
	for line := range strings.Lines(text) {
		if has, _, ok := splitLine(line); !ok || key == "" || keyOf(has) != key {
			out.WriteString(line)
		} else if !found {
			out.WriteString(replace(line))
			found = true
		}
	}
	return out.String(), found
}
