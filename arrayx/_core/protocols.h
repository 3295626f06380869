/* The type of protocols.pyx, which has the names of the operators in the same order. */

static PyObject *operate(PyObject *x, PyObject *other, int which);
static PyObject *in_either_order(PyObject *x, PyObject *y, int which);
static int set_item(PyObject *x, PyObject *key, PyObject *value);

#define EACH_BINARY(DO) \
    DO(add) DO(subtract) DO(multiply) DO(true_divide) DO(floor_divide) DO(remainder) DO(matrix_multiply) \
    DO(and) DO(or) DO(xor) DO(lshift) DO(rshift)

#define NUMBERS(name) PLAIN_##name, REFLECTED_##name, AUGMENTED_##name,
enum { GETITEM = Py_GE + 1, SETITEM, EACH_BINARY(NUMBERS) NUMBERS(power) COUNT };

#define FUNCTIONS(name) \
    static PyObject *plain_##name(PyObject *x, PyObject *y) { return in_either_order(x, y, PLAIN_##name); } \
    static PyObject *augmented_##name(PyObject *x, PyObject *y) { return operate(x, y, AUGMENTED_##name); }
EACH_BINARY(FUNCTIONS)

static PyObject *plain_power(PyObject *x, PyObject *y, PyObject *modulus) {
    return modulus == Py_None ? in_either_order(x, y, PLAIN_power) : Py_NewRef(Py_NotImplemented);
}

static PyObject *augmented_power(PyObject *x, PyObject *y, PyObject *modulus) { return operate(x, y, AUGMENTED_power); }

static PyObject *get_item(PyObject *x, PyObject *key) { return operate(x, key, GETITEM); }

/* Only with these is an array a sequence to compiled code, such as `reversed` and NumPy's reader of shapes. */
static PyObject *get_at(PyObject *x, Py_ssize_t index) {
    PyObject *key = PyLong_FromSsize_t(index), *item = key ? get_item(x, key) : NULL;
    Py_XDECREF(key);
    return item;
}

static int set_at(PyObject *x, Py_ssize_t index, PyObject *value) {
    PyObject *key = PyLong_FromSsize_t(index);
    int status = key ? set_item(x, key, value) : -1;
    Py_XDECREF(key);
    return status;
}

#define SLOTS(name) {Py_nb_##name, plain_##name}, {Py_nb_inplace_##name, augmented_##name},
static PyType_Slot slots[] = {
    EACH_BINARY(SLOTS) SLOTS(power)
    {Py_tp_richcompare, operate}, {Py_mp_subscript, get_item}, {Py_mp_ass_subscript, set_item},
    {Py_sq_item, get_at}, {Py_sq_ass_item, set_at}, {0, NULL},
};

static PyType_Spec spec = {"arrayx._core.protocols.Protocols", 0, 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};

#define new_protocols(base) PyType_FromSpecWithBases(&spec, base)
