package localapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"

	"sandboxd/internal/hint"
)

// Code is the kind of a failure, for programs. Its values never change.
type Code string

// The codes.
const (
	Failed         Code = "failed"
	Invalid        Code = "invalid"
	Denied         Code = "denied"
	NotFound       Code = "not_found"
	UnknownRequest Code = "unknown_request"
	Conflict       Code = "conflict" // a name is taken or ambiguous, or the target's state is wrong
	OverLimit      Code = "over_limit"
	Timeout        Code = "timeout"
	Unavailable    Code = "unavailable" // try again later
	NoCommand      Code = "command_not_found"
	NotRunnable    Code = "not_runnable"
)

func (c Code) status() int {
	switch c {
	case Invalid, NoCommand, NotRunnable:
		return http.StatusBadRequest
	case Denied:
		return http.StatusForbidden
	case NotFound, UnknownRequest:
		return http.StatusNotFound
	case Conflict:
		return http.StatusConflict
	case OverLimit:
		return http.StatusTooManyRequests
	case Timeout:
		return http.StatusGatewayTimeout
	case Unavailable:
		return http.StatusServiceUnavailable
	default:
		return http.StatusInternalServerError
	}
}

// Error is a failure as the API reports it. A handler's other errors become Failed.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	Advice  string `json:"hint"`
}

// Errorf returns an Error.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Coded gives err a code, and keeps its hint. A nil err stays nil.
func Coded(code Code, err error) error {
	if err == nil {
		return nil
	}
	return &Error{code, err.Error(), hint.Of(err)}
}

// WithHint says what to do about the error, and returns it.
func (e *Error) WithHint(format string, args ...any) *Error {
	e.Advice = fmt.Sprintf(format, args...)
	return e
}

func (e *Error) Error() string { return e.Message }

// Hint says what to do.
func (e *Error) Hint() string { return e.Advice }

// Is makes a denial match fs.ErrPermission.
func (e *Error) Is(target error) bool { return e.Code == Denied && target == fs.ErrPermission }

// CodeOf returns the code of the Error in err's chain, or Failed.
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return Failed
}

type errorBody struct {
	Error Error `json:"error"`
}

// WriteError answers a request with err.
func WriteError(w http.ResponseWriter, err error) {
	body, _ := json.Marshal(errorBody{Error{CodeOf(err), err.Error(), hint.Of(err)}}) // strings always encode
	writeJSON(w, CodeOf(err).status(), body)
}

func readError(response *http.Response) error {
	text, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	var body errorBody
	if json.Unmarshal(text, &body) == nil && body.Error.Code != "" {
		return &body.Error
	}
	if response.StatusCode == http.StatusForbidden { // from the socket's own check
		return Errorf(Denied, "%.200s", strings.TrimSpace(string(text)))
	}
	return Errorf(Failed, "%s: %.200s", response.Status, strings.TrimSpace(string(text)))
}
