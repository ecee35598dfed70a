"""The recursive network in plain float64 NumPy, with sets for nodes and every candidate scored from scratch."""

import numpy as np
from scipy.special import expit, log_softmax, softmax


class Node:
    def __init__(self, number, regions, vector, children=(), score=0.0):
        self.number, self.regions, self.vector, self.children, self.score = number, regions, vector, children, score


class Network:
    def __init__(self, params, features, adjacency, area, counts, prior):
        self.w = type(params)(*(np.asarray(x, np.float64) for x in params))
        self.adjacency, self.area, self.counts, self.prior = adjacency, area / area.sum(), counts, prior
        total = features @ self.w.leaf + self.w.leaf_bias
        if self.w.leaf_prior.size:
            total = total + softmax(prior, axis=1) @ self.w.leaf_prior
        self.leaves = expit(total)

    def classes(self, node):
        return {self.counts[i].argmax() for i in node.regions if self.counts[i].any()}

    def mean_prior(self, node):
        return np.average(softmax(self.prior[node.regions], axis=1), axis=0, weights=self.area[node.regions])

    def join(self, number, left, right):
        vector = expit(np.r_[left.vector, right.vector] @ np.vstack(np.hsplit(self.w.merge, 2)) + self.w.merge_bias)
        score = vector @ self.w.score
        if self.w.cues.size:
            p, q = self.mean_prior(left), self.mean_prior(right)
            agreement = np.sqrt(p * q).sum()
            sizes = sorted(np.log(self.area[node.regions].sum()) / 4 + 1 for node in (left, right))
            score += self.w.cues @ [-np.log(1.001 - agreement) / 2, agreement, min(p @ p, q @ q), *sizes]
        return Node(number, left.regions + right.regions, vector, (left, right), score)

    def parse(self, penalty=0.0):
        """The merges in order, and how many were mistakes."""
        n = len(self.leaves)
        roots, merges, mistakes = [Node(i, [i], self.leaves[i]) for i in range(n)], [], 0
        while len(roots) > 1:
            pairs = [
                (a, b)
                for a in roots
                for b in roots
                if a is not b
                and (a.number > b.number or max(a.number, b.number) < n)
                and self.adjacency[np.ix_(a.regions, b.regions)].any()
            ]
            sets = [(self.classes(a), self.classes(b)) for a, b in pairs]
            apart = any(a == b and len(a) == 1 for a, b in sets)
            wrong = [bool(apart and a and b and len(a | b) > 1) for a, b in sets]
            parents = [self.join(n + len(merges), *pair) for pair in pairs]
            best = np.argmax(
                [parent.score + (penalty if bad else 0) for parent, bad in zip(parents, wrong, strict=True)]
            )
            merges.append(parents[best])
            mistakes += wrong[best]
            roots = [root for root in roots if root not in pairs[best]] + merges[-1:]
        return merges, mistakes

    def leaf_logits(self, merges):
        logits = self.prior + self.leaves @ self.w.label + self.w.label_bias
        for fade, weights in zip((1.0, 0.3), self.w.context, strict=False):
            for node in merges:
                for child in node.children:
                    before, after = (
                        (self.area[child.regions] / self.area[x.regions].sum()) ** fade for x in (child, node)
                    )
                    logits[child.regions] += np.outer(
                        before - after, np.r_[node.vector - 0.5, self.mean_prior(node)] @ weights
                    )
        return logits

    def node_logits(self, node):
        return node.vector @ self.w.label + self.w.label_bias + np.log(self.mean_prior(node))

    def label_losses(self, merges):
        leaves = -np.sum(self.counts * log_softmax(self.leaf_logits(self.parse()[0]), axis=1)) / self.counts.sum()
        histograms = [self.counts[node.regions].sum(axis=0) for node in merges]
        nodes = [
            -h @ log_softmax(self.node_logits(node)) / max(h.sum(), 1)
            for h, node in zip(histograms, merges, strict=True)
        ]
        return leaves, np.mean(nodes)

    def margin_risk(self, kappa):
        (rival, mistakes), (correct, _) = self.parse(kappa), self.parse(-np.inf)
        margin = sum(node.score for node in rival) + kappa * mistakes - sum(node.score for node in correct)
        return max(margin, 0) / len(correct), *self.label_losses(correct)

    def merge_risk(self, kappa):
        merges, _ = self.parse()
        losses, weights = [], []
        for node in merges:
            left, right = (self.counts[child.regions].sum(axis=0) for child in node.children)
            losses.append(-np.log(expit(node.score if left.argmax() == right.argmax() else -node.score)))
            weights.append(np.sqrt(min(left.sum(), right.sum())))
        return np.average(losses, weights=weights), *self.label_losses(merges)

    def coverage(self, merges):
        known = self.counts.sum(axis=1)
        segments = [{i} for i in np.flatnonzero(known)]
        for i, j in np.argwhere(self.adjacency):
            if known[i] and known[j] and self.counts[i].argmax() == self.counts[j].argmax():
                joined = [segment for segment in segments if segment & {i, j}]
                segments = [segment for segment in segments if segment not in joined] + [set().union(*joined)]
        nodes = [{i} for i in range(len(known))] + [set(node.regions) for node in merges]

        def pixels(regions):
            return known[list(regions)].sum()

        return (
            sum(pixels(s) * max(pixels(s & node) / pixels(s | node) for node in nodes) for s in segments) / known.sum()
        )
