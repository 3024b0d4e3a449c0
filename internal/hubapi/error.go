package hubapi

import (
	"errors"
	"fmt"
)

// Code is the kind of an [Error].
type Code string

// The codes of errors.
const (
	CodeInvalid        Code = "invalid"
	CodeNotFound       Code = "not_found"
	CodeTaken          Code = "taken"
	CodeLimit          Code = "limit"
	CodeVersion        Code = "version"
	CodeRateLimited    Code = "rate_limited"
	CodeUnavailable    Code = "unavailable" // worth trying again
	CodeKeyMistyped    Code = "key_mistyped"
	CodeKeyUnknown     Code = "key_unknown"
	CodeKeyUsed        Code = "key_used"
	CodeKeyExpired     Code = "key_expired"
	CodeWrongPin       Code = "wrong_pin"
	CodeUnauthorized   Code = "unauthorized"
	CodeUnknownMachine Code = "unknown_machine" // the hub may have the wrong database: stay, and retry
	CodeRevoked        Code = "revoked"         // the machine was deleted: leave the workspace
	CodeReplaced       Code = "replaced"        // a newer uplink of the same machine took over
)

// Error is a refusal whose text is fit to show. One that came from a hub is
// that hub's text, and needs escaping like anybody else's.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	Advice  string `json:"hint,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// Hint says what to do about the error.
func (e *Error) Hint() string { return e.Advice }

// Errorf makes an [*Error].
func Errorf(code Code, advice, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...), Advice: advice}
}

// CodeOf returns the code of the [*Error] in err's chain, or "".
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return ""
}

// Revoked is what a deleted machine is told.
func Revoked() *Error {
	return Errorf(CodeRevoked, "to join again, run 'sandboxd connect' with a new enrolment key",
		"this machine was deleted from the workspace")
}
