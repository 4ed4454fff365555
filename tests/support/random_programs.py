"""Seeded random programs of nested loops, conditionals and lists."""

import random

import tensorflow as tf


class RandomProgram:
    """Called with x: float32[rows, 3], n: int32 and flag: bool. The same seed builds the same program in v1 and v2."""

    def __init__(self, seed, depth=3):
        self.seed, self.depth = seed, depth

    def __call__(self, x, n, flag):
        self.x, self.flag = x, flag
        rng = random.Random(self.seed)
        matrices, integers = self.block(rng, [x, x * 0.5], [n], self.depth)
        return [*matrices[-2:], integers[-1]]

    def block(self, rng, matrices, integers, depth):
        """All the matrices have the shape of x. Each nested region gets a seed, as TensorFlow may trace it twice."""
        matrices, integers = list(matrices), list(integers)
        for _ in range(rng.randint(1, 3)):
            nested = [self.cond, self.loop, self.case, self.list_loop, self.growing_loop, self.map_rows]
            step = rng.choice([self.arithmetic, self.arithmetic, self.plain_list, *(nested if depth else ())])
            matrix, integer = step(rng, matrices, integers, depth - 1)
            matrices += matrix
            integers += integer
        return matrices, integers

    def count(self, rng, integers):
        return rng.choice([tf.constant(rng.randint(0, 3)), rng.choice(integers) % 4])

    def predicate(self, rng, matrices, integers):
        return rng.choice(
            [
                lambda: self.flag,
                lambda: tf.constant(rng.random() < 0.5),
                lambda: tf.equal(rng.choice(integers) % 2, 0),
                lambda: rng.choice(integers) > 1,
            ]
        )()

    def arithmetic(self, rng, matrices, integers, _depth):
        a, b, i = rng.choice(matrices), rng.choice(matrices), rng.choice(integers)
        weights = tf.constant([[rng.uniform(-1, 1) for _ in range(3)] for _ in range(3)])
        choices = [lambda: tf.tanh(a + b), lambda: tf.tanh(a @ weights), lambda: tf.sin(a * tf.cast(i % 5, tf.float32))]
        return [rng.choice(choices)()], [(i + rng.choice(integers) * rng.randint(-2, 2) + 1) % 7]

    def region(self, rng, matrices, integers, depth):
        seed = rng.random()

        def build(more_matrices=(), more_integers=()):
            inner = random.Random(seed)
            found, counts = self.block(inner, [*matrices, *more_matrices], [*integers, *more_integers], depth)
            constant = tf.constant(inner.randint(0, 3))
            return found[-1], inner.choice(found), inner.choice([counts[-1], counts[-1], constant])

        return build

    def cond(self, rng, matrices, integers, depth):
        branches = [self.region(rng, matrices, integers, depth) for _ in range(2)]
        a, b, i = tf.cond(self.predicate(rng, matrices, integers), *branches)
        return [a, b], [i]

    def case(self, rng, matrices, integers, depth):
        branches = [self.region(rng, matrices, integers, min(depth, 1)) for _ in range(3)]
        a, b, i = tf.switch_case(rng.choice(integers) - 1, branches)
        return [a, b], [i]

    def loop(self, rng, matrices, integers, depth):
        limit, inner, style = self.count(rng, integers), self.region(rng, matrices, integers, depth), rng.randrange(4)

        def body(step, a, b, i):
            new_a, new_b, new_i = inner([a, b], [step, i])
            pair = [(new_a, new_b), (b, a), (new_a, b), (new_a, new_a)][style]
            return step + 1, *map(self.shaped, pair), new_i

        start = [0, *(self.shaped(rng.choice(matrices)) for _ in range(2)), rng.choice([0, rng.choice(integers)])]
        _, a, b, i = tf.while_loop(lambda step, *_: step < limit, body, start)
        return [a, b], [i]

    def shaped(self, matrix):
        matrix.set_shape(self.x.shape)
        return matrix

    def new_array(self, rng, size, grows=False):
        declared = rng.choice([self.x.shape, None]) if self.x.shape.is_fully_defined() else None
        return tf.TensorArray(tf.float32, size, grows, clear_after_read=False, element_shape=declared)

    def plain_list(self, rng, matrices, integers, _depth):
        array = self.new_array(rng, 3)
        for index in rng.sample(range(3), 3):
            array = array.write(index, rng.choice(matrices))
        return [array.read(rng.choice(integers) % 3), tf.reduce_max(array.gather([2, 0]), 0)], [array.size()]

    def list_loop(self, rng, matrices, integers, depth):
        """Element 0 is written first, so that the list is never empty."""
        limit, inner = self.count(rng, integers) + 1, self.region(rng, matrices, integers, depth)
        grows, is_guarded = rng.random() < 0.5, rng.random() < 0.4
        array = self.new_array(rng, 1 if grows else limit, grows).write(0, rng.choice(matrices))

        def body(step, array):
            item, other, i = inner([array.read(step - 1)], [step])
            if is_guarded:
                return step + 1, tf.cond(i > 1, lambda: array.write(step, item), lambda: array.write(step, other))
            return step + 1, array.write(step, item)

        _, array = tf.while_loop(lambda step, _: step < limit, body, [1, array])
        return [tf.reduce_mean(array.stack(), 0), array.read(limit - 1)], [array.size()]

    def growing_loop(self, rng, matrices, integers, depth):
        limit, inner = self.count(rng, integers), self.region(rng, matrices, integers, min(depth, 1))
        start = rng.choice([tf.zeros([0, 3]), rng.choice(matrices)])
        _, rows = tf.while_loop(
            lambda step, _: step < limit,
            lambda step, rows: (step + 1, tf.concat([rows, self.shaped(inner([], [step])[0])[:1]], 0)),
            [0, start],
            [tf.TensorShape([]), tf.TensorShape([None, 3])],
        )
        return [tf.tanh(rng.choice(matrices) + tf.reduce_sum(rows, 0))], [tf.shape(rows)[0]]

    def map_rows(self, rng, matrices, integers, depth):
        inner, source = self.region(rng, matrices, integers, min(depth, 1)), self.shaped(rng.choice(matrices))
        if rng.random() < 0.5:
            return [tf.map_fn(lambda row: self.shaped(inner([self.x * row])[0])[0], source)], []
        return [tf.scan(lambda total, row: tf.tanh(total + row), source, reverse=rng.random() < 0.5)], []
