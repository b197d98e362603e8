package shop

const (
	// Password opens every account. The shop has an account for each id in its catalog.
	Password = "open-sesame"
	// LockAfter failures in a row lock an account for good.
	LockAfter = 3
)

// Account is what the database knows of an account's logins. The zero Account does not exist.
type Account struct {
	// Failures counts those since the last success, up to LockAfter.
	Failures int64
	// Version rises with every attempt.
	Version int64
}

// LoginStore is the part of the database that logins use. All of it is on the primary.
type LoginStore interface {
	// RecordLogin commits an attempt and returns the account after it. A success
	// clears the failures, unless the account is locked.
	RecordLogin(id string, succeeded bool) (Account, error)
	// LoginGeneration adds step to a counter that starts at 0, and returns it. A step of 0 only reads.
	LoginGeneration(step int64) (int64, error)
}

// Admission is the outcome of a login.
type Admission uint8

const (
	// Denied is a wrong password, or an account that does not exist.
	Denied Admission = iota
	// Locked is any attempt on a locked account.
	Locked
	// Admitted is a success that the database recorded.
	Admitted
	// AdmittedFromCache is a success that needed no record.
	AdmittedFromCache
)

// Login checks a password and applies the lockout. It fails if the attempt could not be recorded.
func (s *Shop) Login(id, password string) (Admission, error) {
	return handle(s, func(srv *server) (Admission, error) { return srv.login(id, password == Password) })
}

// recordLogin is the plain login: every attempt is a write.
func (s *Shop) recordLogin(id string, rightPassword bool) (Admission, Account, error) {
	s.loginWrites.Add(1)
	account, err := onPrimary(s, func() (Account, error) { return s.store.RecordLogin(id, rightPassword) })
	switch {
	case account.Failures >= LockAfter:
		return Locked, account, err
	case rightPassword && account.Version > 0:
		return Admitted, account, err
	}
	return Denied, account, err
}

// onPrimary takes a turn in the primary's pool for a query that is not about a product.
func onPrimary[T any](s *Shop, query func() (T, error)) (none T, _ error) {
	var result T
	_, err := s.pools[Primary].run(func(string) (_ Product, err error) {
		result, err = query()
		return Product{}, err
	}, "", nil)
	if err != nil {
		return none, err
	}
	return result, nil
}
