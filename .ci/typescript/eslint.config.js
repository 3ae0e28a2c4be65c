import js from '@eslint/js'
import { defineConfig } from 'eslint/config'
import ts from 'typescript-eslint'

export default defineConfig(js.configs.recommended, ts.configs.recommendedTypeChecked, {
  languageOptions: {
    parserOptions: { project: './tsconfig.json', tsconfigRootDir: import.meta.dirname },
  },
  rules: {
    '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
    'no-nested-ternary': 'error',
    'no-return-assign': ['error', 'always'],
    'one-var': ['error', 'never'],
  },
})
