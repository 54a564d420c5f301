/* This file includes every GPU kernel. kmeans_fast/_cuda/compiler.py builds them for one kind of
 * rows, which three macros describe:
 *
 *   KF_VALUE    their type
 *   KF_TEAM     the threads that read a row: 8, or 1 for rows of up to 8 columns
 *   KF_CHANGED  whether values may be filled, standardised or scaled to length 1 as they are read
 */
#include "arbiter.cuh"
#include "costs.cuh"
#include "ledger.cuh"
#include "screen.cuh"
#include "seeding.cuh"
#include "survey.cuh"
