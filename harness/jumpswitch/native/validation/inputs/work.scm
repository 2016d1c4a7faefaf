; Only built-in procedures are used, since the interpreter is built without its init file.
(define (generate count state)
  (if (= count 0)
      '()
      (cons (remainder state 1000) (generate (- count 1) (remainder (* state 75) 65537)))))

(define (insert tree key)
  (cond ((null? tree) (cons key (cons '() '())))
        ((< key (car tree)) (cons (car tree) (cons (insert (car (cdr tree)) key) (cdr (cdr tree)))))
        (else (cons (car tree) (cons (car (cdr tree)) (insert (cdr (cdr tree)) key))))))

(define (fold function value items)
  (if (null? items) value (fold function (function value (car items)) (cdr items))))

(define (flatten tree rest)
  (if (null? tree)
      rest
      (flatten (car (cdr tree)) (cons (car tree) (flatten (cdr (cdr tree)) rest)))))

(define (fibonacci n) (if (< n 2) n (+ (fibonacci (- n 1)) (fibonacci (- n 2)))))

(define (hash sum key) (remainder (+ (* sum 31) key) 1000003))

(display (fold hash 0 (flatten (fold insert '() (generate 300 1)) '())))
(newline)
(display (fibonacci 15))
(newline)
